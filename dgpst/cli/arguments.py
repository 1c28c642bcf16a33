"""The command's options."""

import argparse
from pathlib import Path
from typing import Any, get_args

from ..instant.policy import TAKEABLE
from ..regions.choice import CHOOSABLE
from ..settings import (
    DEFAULTS,
    DINOV2,
    FULL,
    PAPER_STEPS,
    SAM2,
    SIZE,
    USUAL_NETWORKS,
    VARIANTS,
    Format,
    Precision,
    Preset,
    Recipe,
    Take,
)

EXAMPLE_OUT = Path("styled.png")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="dgpst", description="Give a portrait another's look, region by region.")
    add = root.add_subparsers(dest="command", required=True).add_parser
    _transfer(add("transfer", help="style a portrait, a folder of them, or a video"))
    _transfer(add("example", help="style a bundled portrait; takes transfer's options"), example=True)
    _look(add("look", help="save one reference or a mix of several as a look"))
    _models(add("models", help="show which model files are here, and fetch the rest"))
    _regions(add("regions", help="write label maps, soft masks, or a preview of what is found"))
    _train(add("train", help="train a stage of the paper's method"))
    _evaluate(add("evaluate", help="score results, or make and score them"))
    return root


def _transfer(transfer: argparse.ArgumentParser, example: bool = False) -> None:
    add = transfer.add_argument
    if example:
        # In a wheel the pictures are inside the package; in a checkout, beside it.
        package = Path(__file__).parents[1]
        pictures = package / "pictures" if (package / "pictures").is_dir() else package.parent / "pictures"
        pair = {"content": pictures / "dgpst_astronaut.png", "reference": pictures / "dgpst_grace_hopper.jpg"}
        transfer.set_defaults(command="transfer", out=EXAMPLE_OUT, **pair)
    else:
        add("content", type=Path, metavar="CONTENT", help="the portrait, a folder of them, or a video")
        add("reference", type=Path, metavar="REFERENCE", help="a picture or a .look; two folders pair by file name")
    add("-o", "--out", type=Path, required=not example, help="the result, or a folder for NAME.png")
    add("--engine", choices=["instant", "diffusion"], default="instant", help="default: %(default)s")
    add("--strength", default=str(FULL.strength), metavar="G", help="0 (the input) to 1 (default); 0.3,0.6,1 sweeps")
    add("--colour", "--color", type=float, default=FULL.colour, metavar="G", help="how much colour, 0 to 1")
    add("--light", type=float, default=FULL.light, metavar="G", help="how much light, 0 to 1")
    add("--medium", type=float, default=FULL.medium, metavar="G", help="how much of its strokes or grain, 0 to 1")
    add("--keep-complexion", action="store_true", help="keep the person's own skin tone (instant)")
    add("--take", choices=get_args(Take), help="all (default), only the grade, or only the make-up (instant)")
    add(
        "--amount",
        action="append",
        metavar="PART=G,...",
        help=f"how much each takes, as in hair=0,lips=0.5: any of {', '.join(TAKEABLE)} (instant)",
    )
    add(
        "--size",
        type=int,
        default=SIZE,
        metavar="N",
        help="short side to work at, default %(default)s; 0 keeps its own",
    )

    add("--format", choices=get_args(Format), help="of the results in a folder; default: png")
    add("--cube", type=Path, metavar="FILE", help="also write the nearest LUT, as a .cube")
    _overwrite(transfer)
    add("--keep-location", action="store_true", help="keep GPS and place names, which are otherwise dropped")

    add = transfer.add_argument_group("regions").add_argument
    _choice(add, "change")
    add("--reference-person", type=int, metavar="N", help="take from this person; by default the largest")
    add("--mask", type=Path, metavar="FILE", help="change only what is white in this picture")
    add("--reference-mask", type=Path, metavar="FILE", help="take colour only from what is white in this picture")

    group = transfer.add_argument_group("diffusion engine")
    _diffusion_files(group)
    add = group.add_argument
    add("--preset", choices=get_args(Preset), help="faithful (default) is the paper's; fast takes half the time")
    add("--control-strength", type=float, metavar="S", help=f"default {DEFAULTS.control_strength}; 0.4 for sketches")
    add("--unwarped", action="store_true", help="style from the reference as it is, for another domain")
    add("--raw", action="store_true", help="write the decoded picture at the working size, as the paper does")
    add("--whole-frame", action="store_true", help="work on the whole picture, even if the face is small")
    _networks(transfer)


def _look(look: argparse.ArgumentParser) -> None:
    add = look.add_argument
    add("references", type=Path, nargs="*", metavar="REFERENCE", help="pictures or looks, which are mixed")
    add("-o", "--out", type=Path, required=True, metavar="NAME.look")
    add("--weights", type=_numbers, metavar="W,...", help="one for each reference, as in 2,1")
    text = f"take these from that picture or look instead: any of {', '.join(TAKEABLE)}"
    add("--part", action="append", default=[], metavar="PARTS=FILE", help=text)
    add("--reference-person", type=int, metavar="N", help="take from this person; by default the largest")
    add("--reference-mask", type=Path, metavar="FILE", help="take colour only from what is white in this picture")


def _numbers(text: str) -> list[float]:
    return [float(one) for one in text.split(",")]


def _models(models: argparse.ArgumentParser) -> None:
    models.add_argument("--fetch", nargs="*", metavar="NAME", help="download these, or all that are missing")
    models.add_argument(
        "--extra-model-paths-config", type=Path, nargs="+", default=[], metavar="FILE", help="as ComfyUI takes it"
    )
    add = models.add_mutually_exclusive_group().add_argument
    add(
        "--comfyui", type=Path, metavar="DIR", help="ComfyUI's folder or base folder; default: the one around this pack"
    )
    add("--models-dir", type=Path, metavar="DIR", help="laid out like ComfyUI's; default without ComfyUI: ./models")


def _regions(regions: argparse.ArgumentParser) -> None:
    regions.add_argument("content", type=Path, metavar="PICTURE|DIR")
    regions.add_argument("-o", "--out", type=Path, required=True, metavar="DIR", help="a folder for NAME.png")
    _overwrite(regions)
    regions.add_argument("--preview", action="store_true", help="write each part in a colour, and people's numbers")
    add = regions.add_argument_group("a soft mask, in place of a label map in CelebAMask-HQ numbering").add_argument
    _choice(add, "mask")
    add("--feather", type=int, metavar="PIXELS", help="fade the edge over this distance to either side")
    add("--grow", type=int, metavar="PIXELS", help="move the edge outwards, or inwards if negative")
    _networks(regions)


def _choice(add: Any, verb: str) -> None:
    add("--only", metavar="PARTS", help=f"{verb} only these, as in hair,lips: any of {', '.join(CHOOSABLE)}")
    add("--person", type=int, metavar="N", help=f"{verb} only this person, counted from the left, from 1")


def _train(train: argparse.ArgumentParser) -> None:
    add = train.add_argument
    add("--stage", type=int, choices=[1, 2], required=True, help="1: semantic adapter; 2: ControlNet and style adapter")
    add("--data", type=Path, required=True, metavar="DIR", help="CelebAMask-HQ, or NAME.jpg with NAME.png labels")
    add("-o", "--out", type=Path, required=True, metavar="DIR", help="for the weights, the logs and the state")
    add("--resume", action="store_true", help="go on with the run in --out, if there is one")
    add("--cache", type=Path, metavar="DIR", help="keep each picture's latent here, so that it is encoded once")

    group = train.add_argument_group("networks")
    start = group.add_mutually_exclusive_group()
    _diffusion_files(group, required=True, weights_in=start)
    start.add_argument("--ip-adapter", type=Path, metavar="FILE", help="start from the full-face IP-Adapter")
    _judges(group, "lpips")
    _hardware(group)

    add = train.add_argument_group("recipe; the defaults are the paper's").add_argument
    add("--steps", type=int, metavar="N", help=f"default: {PAPER_STEPS[1]} in stage 1, {PAPER_STEPS[2]} in stage 2")
    for name, text in {
        "size": "side of the square pictures",
        "lr": "learning rate",
        "batch": "pairs (stage 1) or pictures (stage 2) at once, in each process",
        "accumulate": "batches in each update",
        "mask_weight": "of the mask warping loss",
        "cycle_weight": "of the cyclic loss",
        "seed": "of every random choice",
        "save_every": "steps between saves and sample pictures",
    }.items():
        default = getattr(Recipe, name)
        add(f"--{name.replace('_', '-')}", type=type(default), default=default, metavar="N", help=f"{text}; {default}")
    add("--no-checkpointing", dest="checkpointing", action="store_false", help="faster, with more memory")


def _evaluate(evaluate: argparse.ArgumentParser) -> None:
    add = evaluate.add_argument
    add("data", type=Path, metavar="DATA", help="the contents: CelebAMask-HQ, or a folder with or without labels")
    add("-o", "--out", type=Path, required=True, metavar="DIR", help="for the report, and the results made")
    add("--references", type=Path, metavar="FILE|DIR", help="paired by name; default: each picture's next")
    add("--results", type=Path, nargs="+", default=[], metavar="DIR", help="folders of results, named as the contents")
    add("--variants", nargs="+", default=[], choices=[*VARIANTS, "instant"], help="make these results and score them")
    add("--pairs", type=int, metavar="N", help="only the first N")
    add("--size", type=int, default=SIZE, metavar="N", help="short side to score at, default %(default)s")
    _diffusion_files(evaluate.add_argument_group("diffusion engine, for the warp and the variants"))
    _judges(_networks(evaluate), *USUAL_NETWORKS)


def _diffusion_files(group: Any, required: bool = False, weights_in: Any = None) -> None:
    add = group.add_argument
    add("--checkpoint", required=required, metavar="FILE|DIR|HUB_ID", help="an SD 1.5 model")
    add("--clip-vision", required=required, type=Path, metavar="FILE|DIR", help="CLIP ViT-H/14")
    add("--sd-config", type=Path, metavar="DIR", help="configs and tokenizer for a single file")
    (weights_in or group).add_argument("--weights", type=Path, metavar="DIR", help="the authors' folder, or your own")


def _networks(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("networks")
    group.add_argument("--dinov2", default=DINOV2, metavar="DIR|HUB_ID", help="default: %(default)s")
    group.add_argument(
        "--sam2", default=SAM2, metavar="DIR|HUB_ID", help="for one person of a group; default: %(default)s"
    )
    group.add_argument("--parser", metavar="DIR|HUB_ID", help="a SegFormer face parser, for the built-in regions")
    _hardware(group)
    return group


def _judges(group: Any, *figures: str) -> None:
    for figure in figures:
        group.add_argument(
            f"--{figure}", metavar="DIR|HUB_ID", help=f"the network for it; default: {USUAL_NETWORKS[figure]}"
        )
    group.add_argument("--fetch", action="store_true", help="download such a default if it is not on this machine")


def _overwrite(command: argparse.ArgumentParser) -> None:
    command.add_argument("--overwrite", action="store_true", help="replace a file that is not an earlier result")


def _hardware(group: Any) -> None:
    group.add_argument("--device", default="auto", metavar="NAME", help="cpu, cuda, cuda:N or mps; auto: a GPU, if any")
    group.add_argument("--precision", choices=get_args(Precision), default="auto", help="auto: half where it is faster")
