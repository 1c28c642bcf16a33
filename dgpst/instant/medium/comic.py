"""Draws skin and clothes as a comic does: a flat tone, one of shade, and lines of ink. Patches would chop those."""

import torch
from torch import Tensor

from ...imaging.combing import brushed
from ...imaging.histograms import QUANTILES, quantiles
from ...imaging.smoothing import blurred, box
from .stock import Stock
from .surface import Surfaces

IN_SHADE = 0.3
"""The share of a surface that is."""
SHADE_DEPTH = 6.0, 16.0
"""The least and the most, in steps of Lab."""
ROUNDNESS = 0.2
"""What stays of the face's modelling, for the likeness."""
INKED, FAINTEST_INK = 0.045, 1.0
"""The share of a surface that gets ink; and in steps of Lab, the least depth of a line that does."""


def in_ink(ours: Surfaces, drawn: Tensor, stock: Stock) -> Tensor:
    """`drawn` is the underdrawing's light, which eyes, brows and lips keep."""
    own, weights = ours.lab[:, :1], ours.shares**4 * (1 - ours.near_crisp)

    def usual(plane: Tensor, share: float) -> Tensor:
        return ours.mixed(quantiles(plane, weights)[:, [round(share * QUANTILES)]])

    tones = brushed(ours.broad(own, 1 / 3), 6)
    shade = ((usual(tones, IN_SHADE) - tones) * 2).sigmoid()
    lit = usual(drawn, 0.7)
    flat = lit - shade * (lit - usual(drawn, IN_SHADE / 2)).clamp(*SHADE_DEPTH)
    flat = flat.lerp(drawn.minimum(lit), (2 * ours.solid + ROUNDNESS).clamp(max=1))
    depth = brushed((blurred(own, 3) - box(own, 1)) * (1 + ours.nose), 6)
    ink = (5 * (depth / usual(depth, 1 - INKED).clamp(min=FAINTEST_INK) - 1)).sigmoid()
    return flat.lerp(stock.light.min(), torch.maximum(ink, ours.outline))
