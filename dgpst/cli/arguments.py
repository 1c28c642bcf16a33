"""The command's options."""

import argparse
from pathlib import Path
from typing import get_args

from ..settings import DEFAULTS, DINOV2, FULL, SIZE, Precision

PARTS_HELP = "any of background, skin, ears, neck, hair, beard, lips, mouth, eyes, brows, clothes, hat, glasses"


def _names(text: str) -> list[str]:
    return [name.strip().lower() for name in text.split(",")]


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="dgpst", description="Give a portrait another's look, region by region.")
    commands = root.add_subparsers(dest="command", required=True)

    transfer = commands.add_parser("transfer", help="style a portrait, or a folder of them")
    add = transfer.add_argument
    add("content", type=Path, metavar="CONTENT", help="the portrait, or a folder of them")
    add("reference", type=Path, metavar="REFERENCE", help="the look; two folders pair by file name")
    add("-o", "--out", type=Path, required=True, help="the result, or a folder for NAME.png")
    add("--engine", choices=["instant", "diffusion"], default="instant", help="default: %(default)s")
    add("--strength", type=float, default=FULL.strength, metavar="G", help="0 (the input) to 1 (default)")
    add("--colour", "--color", type=float, default=FULL.colour, metavar="G", help="how much colour, 0 to 1")
    add("--light", type=float, default=FULL.light, metavar="G", help="how much light, 0 to 1")
    add("--keep-complexion", action="store_true", help="take the light and grade, not the skin tone (instant)")
    add("--size", type=int, default=SIZE, metavar="N", help="working short side, default %(default)s; 0 keeps its own")

    add = transfer.add_argument_group("regions").add_argument
    add("--only", type=_names, metavar="PARTS", help=f"change only these, as in hair,lips: {PARTS_HELP}")
    add("--mask", type=Path, metavar="FILE", help="change only what is white in this picture")
    add("--reference-mask", type=Path, metavar="FILE", help="take colour only from what is white in this picture")

    add = transfer.add_argument_group("diffusion engine").add_argument
    add("--checkpoint", metavar="FILE|DIR|HUB_ID", help="an SD 1.5 model")
    add("--clip-vision", type=Path, metavar="FILE|DIR", help="CLIP ViT-H/14")
    add("--weights", type=Path, metavar="DIR", help="the authors' folder")
    add("--sd-config", type=Path, metavar="DIR", help="configs and tokenizer for a single file, instead of the hub's")
    add("--control-strength", type=float, metavar="S", help=f"default {DEFAULTS.control_strength}; 0.4 for sketches")
    add("--unwarped", action="store_true", help="style from the reference as it is, for another domain")
    add("--raw", action="store_true", help="write the decoded picture at the working size, as the paper does")

    regions = commands.add_parser("regions", help="write label maps in CelebAMask-HQ numbering")
    regions.add_argument("content", type=Path, metavar="PICTURE|DIR")
    regions.add_argument("-o", "--out", type=Path, required=True, metavar="DIR", help="a folder for NAME.png")

    for command in (transfer, regions):
        add = command.add_argument_group("networks").add_argument
        add("--dinov2", default=DINOV2, metavar="DIR|HUB_ID", help="default: %(default)s")
        add("--parser", metavar="DIR|HUB_ID", help="a SegFormer face parser, in place of the built-in regions")
        add("--precision", choices=get_args(Precision), default="auto", help="auto: half where it is faster")
    return root
