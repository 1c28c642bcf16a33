"""Times what needs no diffusion weights through the Python API, the nodes and the command."""

import asyncio
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from comfyui import ROOT
from inputs import fresh, written
from meter import dgpst, seconds
from peers import import_comfyui
from table import header, row
from torch import Tensor

from dgpst import Amounts, InstantEngine, write_picture
from dgpst.diffusion.warp import Side, warp
from dgpst.imaging.finish import finish
from dgpst.imaging.images import resize, to_working_size
from dgpst.regions.close_up import CloseUp
from dgpst.regions.masks import mask_of

SIZES = {"333x250": (333, 250), "5471x3647": (5471, 3647)}
Work = Callable[[Tensor], Any]


def load_nodes(folder: Path) -> Callable[..., Any]:
    if not import_comfyui():
        sys.exit("The nodes need ComfyUI; set COMFYUI_PATH.")
    import_module("comfy.cli_args").args.base_directory = str(folder)
    nodes = import_module("nodes")
    # ComfyUI has both before it loads any pack.
    for name in ("comfy_api.latest", "server"):
        import_module(name)
    start = time.perf_counter()
    assert asyncio.run(nodes.load_custom_node(str(ROOT)))
    print(f"Importing the pack: {time.perf_counter() - start:.3f} s")
    return lambda name, **inputs: nodes.NODE_CLASS_MAPPINGS[f"DGPST_{name}"].execute(**inputs)


@torch.inference_mode()
def run(content: Tensor, reference: Tensor, _: list[Path], folder: Path) -> None:
    node, engine = load_nodes(folder), InstantEngine.load()
    styled, look, dino = resize(content, (512, 384)).flip(1), reference.movedim(1, -1), engine.finder.dino.last_layer
    write_picture(folder / "look.png", reference)

    def timed(work: Work, size: tuple[int, int]) -> str:
        return f"{seconds(partial(work, fresh(content, size))):.2f}"

    def command(size: tuple[int, int], verb: str, *options: str) -> str:
        inputs = [written(folder / "in.jpg", content, size), *[folder / "look.png"] * (verb == "transfer")]
        return f"{dgpst(verb, *inputs, '-o', folder / 'out.png', *options)[0]:.2f}"

    def transfer(**options: Any) -> tuple[Work, Work]:
        return (
            lambda x: engine.transfer(x, reference, **options),
            lambda x: node("InstantTransfer", content=x.movedim(1, -1), reference=look, **options),
        )

    def close_up(x: Tensor) -> Tensor:
        found = CloseUp.of(x, lambda _: engine.analyse(x))
        return found.finish(x, _like(styled, found.cut(x)))

    def close_up_nodes(x: Tensor) -> Any:
        crop, *_, found = node("CloseUp", image=x.movedim(1, -1)).args
        small = _like(styled, crop.movedim(-1, 1)).movedim(1, -1)
        return node("Finish", original=x.movedim(1, -1), styled=small, close_up=found)

    features: dict[str, tuple[Work, Work, tuple[str, ...]]] = {
        "Instant transfer": (*transfer(), ("transfer",)),
        "Medium": (
            lambda x: engine.transfer(x, reference, Amounts(medium=1)),
            transfer(medium=1.0)[1],
            ("transfer", "--medium=1"),
        ),
        "Make-up": (*transfer(take="makeup"), ("transfer", "--take=makeup")),
        "Keep complexion": (*transfer(keep_complexion=True), ("transfer", "--keep-complexion")),
        "Regions": (
            lambda x: mask_of(engine.analyse(x).regions, ["hair"], x),
            lambda x: node("PortraitRegions", image=x.movedim(1, -1), hair=True),
            ("regions",),
        ),
        "Hair only": (
            lambda x: engine.transfer(x, reference, content_mask=mask_of(engine.analyse(x).regions, ["hair"], x)),
            lambda x: transfer(content_mask=node("PortraitRegions", image=x.movedim(1, -1), hair=True)[0])[1](x),
            ("transfer", "--only", "hair"),
        ),
        "Finish": (
            lambda x: finish(x, _like(styled, x)),
            lambda x: node("Finish", original=x.movedim(1, -1), styled=_like(styled, x).movedim(1, -1)),
            (),
        ),
        "Close-up and its finish": (close_up, close_up_nodes, ()),
        "Warp on DINOv2": (
            lambda x: warp(Side(x, dino(x)), Side(reference, dino(reference))),
            lambda x: node("SemanticWarp", content=x.movedim(1, -1), reference=look),
            (),
        ),
        "Working size": (lambda x: to_working_size(x, 512), lambda x: node("WorkingSize", image=x.movedim(1, -1)), ()),
    }
    for work in transfer():
        timed(work, (512, 512))
    header("warm, seconds", "size", "API", "node", "command, with its start")
    for name, (api, in_node, arguments) in features.items():
        for label, size in SIZES.items():
            row(name, label, timed(api, size), timed(in_node, size), command(size, *arguments) if arguments else "")


def _like(styled: Tensor, original: Tensor) -> Tensor:
    return resize(styled, (round(512 * original.shape[-2] / original.shape[-1]), 512))
