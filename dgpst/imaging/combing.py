"""Finds the strands in a picture of hair."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import at_places, resample, scaled, size_of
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
    cosine, sine = at_places(orientation(detail, hair), places, size_of(grey))[0]
    angle = torch.atan2(sine, cosine) / 2
    steps = torch.linspace(-STRAND_HALF_LENGTH, STRAND_HALF_LENGTH, STRAND_HALF_LENGTH + 1, device=grey.device)[
        :, None, None
    ]
    along = places + steps * torch.stack([angle.cos(), -angle.sin()], dim=1)
    return at_places(detail, along.flatten(0, 1)).view(len(steps), -1).mean(0)


def orientation(detail: Tensor, weights: Tensor) -> Tensor:
    """At a quarter of the size: cosine and sine of twice the angle across the strands, times how well they agree."""
    down, across = (F.pad(detail, pad, "replicate") for pad in ((0, 0, 1, 1), (1, 1, 0, 0)))
    down, across = down[:, :, 2:] - down[:, :, :-2], across[..., 2:] - across[..., :-2]
    # Angles are doubled, so that the two flanks of a strand agree.
    sums = torch.cat([across.square() - down.square(), 2 * across * down, across.square() + down.square()], dim=1)
    sums = box(box(resample(sums * weights, scaled(size_of(detail), 1 / 4)), 2), 2)
    return sums[:, :2] / (sums[:, 2:] + 0.1)
