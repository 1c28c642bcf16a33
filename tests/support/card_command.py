"""The command and the Python API on the pretend card. Each run needs a process of its own."""

from collections import Counter
from dataclasses import dataclass, replace

import torch

from dgpst import Settings, read_picture
from dgpst.cli import main

from support.card import RTX_3060
from support.card_driver import pretending


@dataclass(frozen=True)
class CommandRun:
    pictures: dict[str, torch.Tensor]
    products: dict[str, Counter]
    graphs: int


def run_commands(base, files, out, make, *options):
    """On the files of `laid_out`. With no `make`, on the CPU."""
    content, far, reference, mask = (base / f"input/{name}.png" for name in ("cut-out", "far", "reference", "mask"))
    masked = ["--size=64", "--mask", mask, "--reference-mask", mask]
    names = ("checkpoint", "clip-vision", "weights", "sd-config")
    diffusion = ["--engine=diffusion", "--preset=fast", *(f"--{n}={f}" for n, f in zip(names, files, strict=True))]
    commands = {
        "instant": ["transfer", content, reference, *masked, "--only=hair,skin", "--light=0.5"],
        "diffusion": ["transfer", far, reference, *masked, *diffusion],
        "regions": ["regions", content],
        "parser": ["regions", content, "--parser", base / "models/face_parsing/tiny"],
    }
    products = {}
    with pretending(make) as driver:
        for name, command in commands.items():
            given = [*command, "-o", out / f"{name}.png", *options, *([] if make else ["--device=cpu"])]
            assert main(list(map(str, given))) == 0, name
            if driver:
                products[name], driver.card.products = driver.card.products, Counter()
    pictures = {name: read_picture(out / f"{name}.png").pixels for name in commands}
    return CommandRun(pictures, products, len(driver.captures) if driver else 0)


def replay_pairs(base, files, cases, make=RTX_3060):
    """For each reference and style strength: the replayed picture, that from direct calls, and the graphs so far."""
    from dgpst import DiffusionEngine

    with pretending(make) as driver:
        replayed = DiffusionEngine.load(*files, precision="fp32")
        engines = replayed, DiffusionEngine(replace(replayed.networks, call=lambda function, *given: function(*given)))
        found = []
        for reference, strength in cases:
            settings = Settings(size=32, inversion_steps=2, sampling_steps=3, style_strength=strength)
            pair = base / "input/cut-out.png", base / f"input/{reference}.png"
            found.append((*(engine.generate(*pair, settings) for engine in engines), driver and len(driver.captures)))
        return found
