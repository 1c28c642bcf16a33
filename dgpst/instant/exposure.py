"""Underexposure, which is undone by a gain in linear light before any curve: curves would leave it flat."""

import torch
from torch import Tensor

from ..imaging.colour import from_linear, to_linear
from ..imaging.images import alpha_of

UNDEREXPOSED = (0.6, 0.75)
"""A picture whose highlights stay below the first of these sRGB values is underexposed; above the second, it is not."""
MOST_GAIN = 32.0


def highlights(image: Tensor) -> float:
    """The sRGB value that only the brightest two-hundredth of what shows exceeds."""
    image = image[..., :: 1 + image.shape[2] // 128, :: 1 + image.shape[3] // 128]
    alpha, values = alpha_of(image), image[0, :3].amax(0)
    values = values.flatten() if alpha is None else values[alpha[0, 0] > 0.5]
    return float(values.quantile(0.995)) if len(values) else 1.0


def gain_towards(own: float, wanted: float) -> float:
    """From one picture's highlights to another's. Never below 1."""
    share = min(1.0, max(0.0, (UNDEREXPOSED[1] - own) / (UNDEREXPOSED[1] - UNDEREXPOSED[0])))
    before, after = to_linear(torch.tensor([own, wanted])).tolist()
    return min(MOST_GAIN, max(1.0, after / max(before, 1e-6))) ** share


def brightened(image: Tensor, gain: float) -> Tensor:
    if gain == 1:
        return image
    return torch.cat([from_linear((gain * to_linear(image[:, :3])).clamp(max=1)), image[:, 3:]], dim=1)
