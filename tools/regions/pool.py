"""The variations that the head learns from, with their DINOv2 features. Each takes 1.5 MB of the device's memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from canvas import CELLS
from sources import pixels
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from variations import Variations

from dgpst.models.dino import Dino
from dgpst.regions.landmarks import POINTS
from dgpst.settings import DINOV2

MOST_HEADS = 6
AT_ONCE = 16


class Batch(NamedTuple):
    features: Tensor
    """In bytes, channels last."""
    step: Tensor
    """What 1 stands for in each channel of the features."""
    images: Tensor
    labels: Tensor
    heads: Tensor
    """Each one's row, column and side, which is 0 for those that only fill the list."""
    points: Tensor
    """Each head's landmarks, or NaN."""


class _Painted(Dataset):
    def __init__(self, folder: Path) -> None:
        self._variations = Variations(folder)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        picture, canvas = self._variations(index)
        heads, points = torch.zeros(MOST_HEADS, 3), torch.full((MOST_HEADS, len(POINTS), 3), torch.nan)
        for n, head in enumerate(canvas.heads[:MOST_HEADS]):
            heads[n] = torch.tensor([head.y, head.x, head.side])
            points[n] = torch.nan if head.points is None else head.points
        return (pixels(picture)[0] * 255).round().byte(), canvas.labels, heads, points


def _described(folder: Path, count: int, device: torch.device) -> Iterator[Batch]:
    workers = torch.get_num_threads() - 1
    painted = iter(DataLoader(_Painted(folder), AT_ONCE, sampler=range(count), num_workers=workers))
    dino = Dino.load(DINOV2, device).to(device).requires_grad_(False)
    for made in painted:
        images, *truth = (values.to(device) for values in made)
        features = dino(images / 255, CELLS**2).permute(0, 2, 3, 1)
        step = features.abs().amax((1, 2), keepdim=True) / 127
        yield Batch((features / step).round().to(torch.int8), step, images, *truth)


class Pool:
    """It fills while the head learns, so that a GPU need not wait for the CPU to paint them all."""

    def __init__(self, folder: Path, count: int, device: torch.device) -> None:
        self._coming, self._count = _described(folder, count, device), count
        first = next(self._coming)
        self._held, self._filled = Batch(*(x.new_empty(count, *x.shape[1:]) for x in first)), 0
        self._add(first)

    def drawn(self, count: int, share: float) -> Batch:
        """At random, once at least this share of them all is made."""
        while self._filled < min(1, share) * self._count:
            self._add(next(self._coming))
        chosen = torch.randint(self._filled, (count,), device=self._held.step.device)
        return Batch(*(values[chosen] for values in self._held))

    def _add(self, batch: Batch) -> None:
        for held, new in zip(self._held, batch, strict=True):
            held[self._filled : self._filled + len(new)] = new
        self._filled += len(batch.step)
