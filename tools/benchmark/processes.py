"""The time and the peak memory of the whole `dgpst transfer` process, beside those of importing PyTorch."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from inputs import LARGE, SMALL, fresh, shoot, written
from meter import dgpst, in_turn
from table import header, row
from torch import Tensor

from dgpst import write_picture


def run(content: Tensor, reference: Tensor, videos: list[Path], folder: Path) -> None:
    look, large_look = written(folder / "look.jpg", reference, SMALL), written(folder / "large.jpg", reference, LARGE)
    small, medium, large = (written(folder / f"{size[0]}.jpg", content, size) for size in (SMALL, (3072, 2048), LARGE))
    deep, out = folder / "deep.tif", ("-o", folder / "out.png")
    write_picture(deep, torch.cat([fresh(content, LARGE), torch.full((1, 1, *LARGE), 0.9)], dim=1), 16)
    bare = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    header("whole process, the median of five", "seconds")
    times = in_turn(bare, partial(dgpst, "transfer", small, look, *out), rounds=5)
    for name, took in zip(("Only importing PyTorch", "A 512 px pair"), times, strict=True):
        row(name, f"{took:.2f}")
    runs = {
        "A 512 px JPEG": (small, look, *out),
        "A 24 MP JPEG": (large, look, *out),
        "2048x3072 with `--medium 1`": (medium, look, *out, "--medium=1"),
        "24 MP with `--medium 1`, from a reference of 24 MP": (large, large_look, *out, "--medium=1"),
        "A 24 MP 16-bit TIFF with alpha, `--only hair`": (deep, look, "-o", folder / "out.tif", "--only=hair"),
        "A folder of four 24 MP JPEGs": (shoot(folder / "in", content, LARGE, 4), look, "-o", folder / "all"),
    } | {path.name: (path, look, "-o", folder / "out.mp4") for path in videos}
    header("whole process", "seconds", "peak GB")
    for name, words in runs.items():
        took, peak = dgpst("transfer", *words)
        row(name, f"{took:.3g}", f"{peak / 1e9:.2f}")
