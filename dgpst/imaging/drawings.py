"""Colours a drawing as a wash does. White paper has no room for colour until it is darkened, and ink takes none."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .colour import at_lightness, from_lab, to_lab
from .images import alpha_of, no_larger, resample, scaled, size_of
from .smoothing import box, nearest_mean

PAPER_GRID = 32
"""Cells along the short side. A drawing shows some paper in nearly each."""
EVEN_PAPER = (0.7, 0.8)
"""The darkest tenth of the cells over the lightest: below the first in a photo, above the second in a drawing."""
GREY_ENOUGH = 0.06
"""In RGB: how far its colours stray from its usual tint."""
WASH = 0.7
"""Of the styled picture's depth of tone."""


def how_drawn(picture: Tensor) -> float:
    """From 0 to 1: whether it is lines of one colour on light paper."""
    opaque = torch.ones_like(picture[:, :1]) if (alpha := alpha_of(picture)) is None else alpha / alpha.max()
    paper, picture = _paper(picture), picture[:, :3]
    paper = paper[resample(opaque, size_of(paper)) > 0.5]
    tints = (picture - picture.mean(1, keepdim=True))[..., opaque[0, 0] > 0.5]
    if not len(paper):
        return 0.0
    dark, light = paper.quantile(paper.new_tensor([0.1, 0.9])).tolist()
    even = (dark / max(light, EVEN_PAPER[0]) - EVEN_PAPER[0]) / (EVEN_PAPER[1] - EVEN_PAPER[0])
    grey = 2 - 2 * float(tints.std(2, correction=0).norm()) / GREY_ENOUGH
    return max(0.0, min(1.0, even, grey))


def washed(drawing: Tensor, styled: Tensor, cover: Tensor | None) -> Tensor:
    """In the styled picture's colours where `cover` is 1. Its lines stay as they are."""
    size = size_of(drawing)
    paper, drawing = resample(box(_paper(drawing), 1), size).clamp(min=EVEN_PAPER[0]), drawing[:, :3]
    bare = (drawing.mean(1, keepdim=True) / paper).clamp(max=1)
    wash = nearest_mean(styled / paper, bare.square(), scaled(size, 0.5), 1)
    wash = to_lab(wash / wash.amax(1, keepdim=True).clamp(min=1))
    wash = resample(from_lab(at_lightness(wash, 100 - WASH * (100 - wash[:, :1]))), size)
    share = (2 * bare - 0.5).clamp(0, 1) * (1 if cover is None else resample(cover, size).to(bare))
    return drawing * torch.ones_like(wash).lerp(wash, share)


def _paper(picture: Tensor) -> Tensor:
    """The lightest grey in each cell."""
    grid = no_larger(size_of(picture), PAPER_GRID)
    return F.max_pool2d(resample(picture[:, :3].mean(1, keepdim=True), scaled(grid, 8)), 8)
