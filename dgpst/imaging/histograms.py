"""Gives each area of one plane the distribution of values that it has in another."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import sampled

QUANTILES = 65
LEFT_OUT = 0.002
"""At either end."""


def quantiles(plane: Tensor, weights: Tensor) -> Tensor:
    """A row for each channel of weights."""
    values, order = sampled(plane)[0].sort()
    # In whole numbers, which a card sums the same way each time.
    mass = (sampled(weights)[:, order] * 4096).long().cumsum(1)
    shares = torch.linspace(LEFT_OUT, 1 - LEFT_OUT, QUANTILES, device=plane.device)
    return values[torch.searchsorted(mass, (shares * mass[:, -1:]).ceil().long().minimum(mass[:, -1:]))]


def matched(plane: Tensor, shares: Tensor, wanted: Tensor, steepest: float) -> Tensor:
    """With a row of `wanted` quantiles for each channel of `shares`, which sum to 1. No slope exceeds `steepest`."""
    own = quantiles(plane, shares**4)
    own = own + torch.linspace(0, 1e-3, QUANTILES, device=plane.device)
    rises = wanted.diff().minimum(steepest * own.diff())
    new = F.pad(rises.cumsum(1), (1, 0))
    new += (wanted - new)[:, [QUANTILES // 2]]
    result, values = torch.zeros_like(plane).flatten(), plane.flatten()
    for share, before, after, slopes in zip(shares[0].flatten(1), own, new, rises / own.diff(), strict=True):
        some = values[where := share.nonzero()[:, 0]].clamp(before[0], before[-1])
        below = torch.bucketize(some, before[1:-1].contiguous())
        result[where] += share[where] * (after[below] + slopes[below] * (some - before[below]))
    return result.view(plane.shape)
