"""Spreads a part's curves from its feature cells to its pixels, so that they change only at the picture's own edges."""

import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import resample, scaled, size_of
from ..imaging.smoothing import EdgeAware, box
from .curves import TONE
from .measure import Measured
from .policy import POLICIES
from .portrait import Portrait
from .rules import Treatment

LIGHT_REACH, LIGHT_EDGE = 20, 2.3
COLOUR_REACH, COLOUR_EDGE = 8, 1.6
"""Pixels, and Lab steps. A seam in lightness shows more than one in colour, so light is smoothed further."""
COARSER = 0.5


def spread(one: Treatment, content: Measured, part: str) -> Tensor:
    """A part's curves as a picture of the whole piece. Even ones take a single pixel."""
    if len(one.curves) == 1:
        return one.curves[..., None, None]
    grid, layer = _on_grid(one, content.portrait), POLICIES[part].layer
    if layer != "skin":
        size, detail = scaled(size_of(content.lab), COARSER), content.portrait.detail * COARSER
        grid, guide = resample(grid, size), resample(content.lab, size) * detail
        hold = resample(content.of_part(part), size) + 1e-3
        grid[:, TONE:] = EdgeAware(guide / COLOUR_EDGE, COLOUR_REACH * detail)(grid[:, TONE:], hold)
        if layer == "backdrop":
            grid[:, :TONE] = EdgeAware(guide / LIGHT_EDGE, LIGHT_REACH * detail)(grid[:, :TONE], hold)
    return grid


def read(grid: Tensor, content: Measured, places: Tensor) -> Tensor:
    """At these rows and columns of the regions, as (1, numbers, places)."""
    if size_of(grid) == (1, 1):
        return grid[..., 0]
    limit = 1 - 1 / places.new_tensor(size_of(grid))
    at = (places / places.new_tensor(size_of(content.lab)) * 2 - 1).clamp(-limit, limit).flip(1)
    return F.grid_sample(grid, at[None, None], align_corners=False)[:, :, 0]


def _on_grid(one: Treatment, content: Portrait) -> Tensor:
    """Cells beside the part take their neighbours' curves, and the rest its mean."""
    weighted = F.pad(one.curves, (0, 1), value=1) * one.sites.mass[:, None]
    cells = weighted.new_zeros(len(content.descriptors), weighted.shape[1])
    cells[one.sites.cells] = weighted
    grid = cells.T.unflatten(1, content.grid)[None]
    grid = 0.3 * grid + box(grid, 1) + 1e-3 * (weighted.sum(0) / one.sites.mass.sum())[:, None, None]
    return (grid[:, :-1] / grid[:, -1:]).contiguous()
