"""Spreads a part's curves from its feature cells to its pixels, so that they change only at the picture's own edges."""

import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import at_places, resample, scaled, size_of
from ..imaging.smoothing import EdgeAware, box
from .curves import TONE
from .measure import Measured
from .policy import POLICIES
from .portrait import Portrait
from .rules import Treatment

LIGHT_REACH, COLOUR_REACH = 20, 5
"""In pixels. A seam in lightness shows more than one in colour, so light is smoothed further."""
OWN_EDGE = 2.0
"""A step of this much Lab in the picture halts the smoothing."""


def spread(one: Treatment, content: Measured, part: str) -> Tensor:
    """A part's curves as a picture of the whole piece. Even ones take a single pixel."""
    if len(one.curves) == 1:
        return one.curves[..., None, None]
    grid, layer = _on_grid(one, content.portrait), POLICIES[part].layer
    if layer != "skin":
        size, detail = scaled(size_of(content.portrait.lab), 0.5), content.portrait.detail / 2
        grid, guide = resample(grid, size), resample(content.portrait.lab, size) * (detail / OWN_EDGE)
        hold = resample(content.of_part(part), size) + 1e-3
        grid[:, TONE:] = EdgeAware(guide, COLOUR_REACH * detail)(grid[:, TONE:], hold)
        if layer == "backdrop":
            grid[:, :TONE] = EdgeAware(guide, LIGHT_REACH * detail)(grid[:, :TONE], hold)
    return grid


def read(grid: Tensor, content: Measured, places: Tensor) -> Tensor:
    """At these rows and columns of the regions, as (1, numbers, places)."""
    return grid[..., 0] if size_of(grid) == (1, 1) else at_places(grid, places, size_of(content.portrait.lab))


def _on_grid(one: Treatment, content: Portrait) -> Tensor:
    """Cells beside the part take their neighbours' curves, and the rest its mean."""
    weighted = F.pad(one.curves, (0, 1), value=1) * one.sites.mass[:, None]
    cells = weighted.new_zeros(len(content.descriptors), weighted.shape[1])
    cells[one.sites.cells] = weighted
    grid = cells.T.unflatten(1, content.grid)[None]
    grid = grid + box(grid, 1) + 1e-3 * (weighted.sum(0) / one.sites.area)[:, None, None]
    return (grid[:, :-1] / grid[:, -1:]).contiguous()
