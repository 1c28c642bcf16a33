"""Follows the strands of hair, and any other lines."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import at_places, lattice, resample, scaled, size_of
from .smoothing import box

STRAND_HALF_WIDTH, STRAND_HALF_LENGTH = 2, 12
"""In pixels."""
FAINTEST = 0.01
"""Detail of less contrast is noise."""


def strands_at(places: Tensor, grey: Tensor, hair: Tensor) -> Tensor:
    """For each row and column, about 1 on a light strand and -1 on a dark one.

    The detail is averaged along the hair's flow, which leaves nothing of pores and grain.
    """
    detail = grey - box(grey, STRAND_HALF_WIDTH)
    detail = detail / (box(detail.square(), STRAND_HALF_WIDTH) + FAINTEST**2).sqrt()
    flow = orientation(detail, hair)
    return _along(detail, flow, places, STRAND_HALF_LENGTH, STRAND_HALF_LENGTH + 1)[0]


def brushed(values: Tensor, reach: float) -> Tensor:
    """Smoothed along the first channel's own edges, which stay sharp and turn into flowing lines."""
    flow, places = orientation(values[:, :1], 1.0, 1 / 2), lattice(size_of(values), values) + 0.5
    # Two short strokes follow a curve better than a long one.
    for _ in range(2):
        values = _along(values, flow, places, reach, 5).view(values.shape)
    return values


def _along(values: Tensor, flow: Tensor, places: Tensor, reach: float, count: int) -> Tensor:
    """For each channel and place, the mean of so many samples on a line."""
    cosine, sine = at_places(flow, places, size_of(values))[0]
    angle, steps = torch.atan2(sine, cosine) / 2, torch.linspace(-reach, reach, count, device=values.device)
    along = places + steps[:, None, None] * torch.stack([angle.cos(), -angle.sin()], dim=1)
    return at_places(values, along.flatten(0, 1))[0].unflatten(1, (count, len(places))).mean(1)


def orientation(detail: Tensor, weights: Tensor | float, scale: float = 1 / 4) -> Tensor:
    """At this scale: cosine and sine of twice the angle across the strands, times how well they agree."""
    down, across = slopes(detail)
    # Angles are doubled, so that the two flanks of a strand agree.
    sums = torch.cat([across.square() - down.square(), 2 * across * down, across.square() + down.square()], dim=1)
    sums = box(box(resample(sums * weights, scaled(size_of(detail), scale)), 2), 2)
    return sums[:, :2] / (sums[:, 2:] + 0.1)


def slopes(values: Tensor) -> tuple[Tensor, Tensor]:
    """The difference between each pixel's neighbours, down and across."""
    down, across = (F.pad(values, pad, "replicate") for pad in ((0, 0, 1, 1), (1, 1, 0, 0)))
    return down[:, :, 2:] - down[:, :, :-2], across[..., 2:] - across[..., :-2]
