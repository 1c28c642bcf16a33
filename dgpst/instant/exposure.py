"""Underexposure, which is undone by a gain in linear light before any curve: curves would leave it flat."""

import torch
from torch import Tensor

from ..imaging.colour import from_linear, to_linear
from ..imaging.images import sampled
from .grade import EXTREME
from .portrait import Portrait

UNDEREXPOSED = (0.6, 0.75)
"""A picture whose highlights stay below the first of these sRGB values is underexposed; above the second, it is not."""
USUAL_HIGHLIGHTS = 0.9
MOST_GAIN = 32.0


def highlights(portrait: Portrait, mask: Tensor | None = None) -> float:
    """The sRGB value that only the very brightest of what shows exceeds."""
    values = sampled(portrait.image)[:3].amax(0)[sampled(portrait.visible(mask))[0] > 0.5]
    return float(values.quantile(1 - EXTREME)) if len(values) else 1.0


def gain_towards(own: float, wanted: float) -> float:
    """From one picture's highlights to another's. Never below 1."""
    share = min(1.0, max(0.0, (UNDEREXPOSED[1] - own) / (UNDEREXPOSED[1] - UNDEREXPOSED[0])))
    before, after = to_linear(torch.tensor([own, wanted])).tolist()
    return min(MOST_GAIN, max(1.0, after / max(before, 1e-6))) ** share


def brightened(image: Tensor, gain: float) -> Tensor:
    return from_linear((gain * to_linear(image)).clamp(0, 1))
