"""Times an engine beside its baseline, in one run, on a pair of pictures."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import baseline
import torch
from peers import transfer_color
from table import header, row
from torch import Tensor

from dgpst import DiffusionEngine, InstantEngine, Settings, read_picture
from dgpst.devices import best_device
from dgpst.dino import Dino
from dgpst.images import resize, to_working_size
from dgpst.settings import DINOV2, Precision


def timed(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    start = time.perf_counter()
    # Copying to the CPU also waits for a GPU.
    result = work().cpu()
    return time.perf_counter() - start, result


def warm(work: Callable[[], Tensor]) -> float:
    return median([timed(work)[0] for _ in range(4)][1:])


@torch.inference_mode()
def instant(content: Tensor, reference: Tensor, given: argparse.Namespace) -> None:
    device, engine = best_device(), InstantEngine.load()
    content, reference, large = (
        resize(x, size) for x, size in ((content, (512, 512)), (reference, (512, 512)), (content, (6000, 4000)))
    )
    dino, pixels = Dino.load(DINOV2, device, "fp32").to(device).network, torch.rand(1, 3, 518, 518, device=device)
    runs = {
        "512 px pair": lambda: InstantEngine(engine.finder).transfer(content, reference),
        "512 px, the reference repeated": lambda: engine.transfer(content + 0.001 * torch.rand(1), reference),
        "one fp32 DINOv2-small pass at 518 px": lambda: dino(pixels).last_hidden_state,
        "24 MP content": lambda: InstantEngine(engine.finder).transfer(large, reference),
    }
    for name, peer in transfer_color("mkl_lab").items():
        runs[f"24 MP, {name}"] = lambda peer=peer: peer(large, reference)
    header("warm", "seconds")
    for name, work in runs.items():
        row(name, f"{warm(work):.2f}")


def diffusion(content: Tensor, reference: Tensor, given: argparse.Namespace) -> None:
    files = given.checkpoint, given.clip_vision, given.weights, given.sd_config
    content, reference = (to_working_size(x, given.size).to(best_device()) for x in (content, reference))
    settings, warm_up = Settings(size=0, framing="centre_crop"), Settings(size=64, inversion_steps=2, sampling_steps=2)

    def run(precision: Precision, work: Callable[[DiffusionEngine], Tensor]) -> tuple[float, Tensor]:
        engine = DiffusionEngine.load(*files, precision=precision)
        if precision == "fp32":
            engine = DiffusionEngine(baseline.stock(engine.networks))
        engine.generate(content, reference, warm_up)
        return timed(lambda: work(engine))

    ours, image = run("auto", lambda engine: engine.generate(content, reference, settings))
    theirs, expected = run("fp32", lambda engine: baseline.generate(engine.networks, content, reference))
    header("size", "authors' calls, s", "ours, s", "ratio", "PSNR between them, dB")
    psnr = -10 * (image - expected).square().mean().log10()
    row(
        f"{content.shape[-1]}x{content.shape[-2]}",
        f"{theirs:.0f}",
        f"{ours:.0f}",
        f"{theirs / ours:.2f}",
        f"{psnr:.1f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["instant", "diffusion"])
    parser.add_argument("pictures", type=Path, nargs=2, metavar="PICTURE", help="the content and the reference")
    for option in ("--checkpoint", "--clip-vision", "--weights", "--sd-config"):
        parser.add_argument(option, help="as for dgpst transfer")
    parser.add_argument("--size", type=int, default=512)
    given = parser.parse_args()
    if given.engine == "diffusion" and not (given.checkpoint and given.clip_vision and given.weights):
        parser.error("the diffusion engine needs --checkpoint, --clip-vision and --weights")
    content, reference = (read_picture(path).pixels[:, :3] for path in given.pictures)
    (instant if given.engine == "instant" else diffusion)(content, reference, given)


if __name__ == "__main__":
    main()
