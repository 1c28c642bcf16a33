"""Times an engine beside its baseline, in one run, on a pair of pictures."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import diffusion
import features
import torch
from comfyui import ROOT
from peers import transfer_color
from table import header, row
from torch import Tensor

from dgpst import InstantEngine, read_picture
from dgpst.imaging.images import resize
from dgpst.models.devices import best_device
from dgpst.models.dino import Dino
from dgpst.settings import DINOV2


def timed(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    start = time.perf_counter()
    # Copying to the CPU also waits for a GPU.
    result = work().cpu()
    return time.perf_counter() - start, result


def warm(work: Callable[[], Tensor]) -> float:
    return median([timed(work)[0] for _ in range(4)][1:])


@torch.inference_mode()
def instant(content: Tensor, reference: Tensor) -> None:
    device, engine = best_device(), InstantEngine.load()
    medium, large = resize(content, (3000, 2000)), resize(content, (6000, 4000))
    content, reference = resize(content, (512, 512)), resize(reference, (512, 512))
    dino, pixels = Dino.load(DINOV2, device, "fp32").to(device).network, torch.rand(1, 3, 518, 518, device=device)
    runs = {
        "512 px pair": lambda: InstantEngine(engine.finder).transfer(content, reference),
        "512 px, the reference repeated": lambda: engine.transfer(content + 0.001 * torch.rand(1), reference),
        "one fp32 DINOv2-small pass at 518 px": lambda: dino(pixels).last_hidden_state,
        "6 MP content": lambda: InstantEngine(engine.finder).transfer(medium, reference),
        "24 MP content": lambda: InstantEngine(engine.finder).transfer(large, reference),
    }
    for name, peer in transfer_color("mkl_lab").items():
        runs[f"24 MP, {name}"] = lambda peer=peer: peer(large, reference)
    header("warm", "seconds")
    for name, work in runs.items():
        row(name, f"{warm(work):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["instant", "diffusion", "features"])
    bundled = [ROOT / "pictures/dgpst_astronaut.png", ROOT / "pictures/dgpst_grace_hopper.jpg"]
    parser.add_argument("pictures", type=Path, nargs="*", default=bundled, metavar="CONTENT REFERENCE")
    diffusion.add_options(parser)
    given = parser.parse_args()
    if len(given.pictures) != 2:
        parser.error("give a content and a reference, or neither")
    content, reference = (read_picture(path).pixels[:, :3] for path in given.pictures)
    if given.engine == "diffusion":
        diffusion.run(content, reference, given)
    else:
        (instant if given.engine == "instant" else features.run)(content, reference)


if __name__ == "__main__":
    main()
