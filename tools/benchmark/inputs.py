"""Pictures that no cache has seen, made from one."""

from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from dgpst import write_picture
from dgpst.imaging.images import Size, resize

SMALL, LARGE = (512, 512), (6000, 4000)
GRAIN = 0.012
_numbers = count()


def fresh(content: Tensor, size: Size) -> Tensor:
    """With a camera's grain, which a JPEG is slow at, and in the memory order that files and ComfyUI give."""
    grain = GRAIN * torch.randn(size, generator=torch.Generator().manual_seed(next(_numbers)))
    return resize(content, size).add(grain).clamp_(0, 1).contiguous(memory_format=torch.channels_last)


def written(path: Path, content: Tensor, size: Size) -> Path:
    write_picture(path, fresh(content, size))
    return path


def shoot(folder: Path, content: Tensor, size: Size, pictures: int) -> Path:
    for number in range(pictures):
        written(folder / f"{number}.jpg", content, size)
    return folder
