"""A part's colour at each lightness. Curves give it a straight run from dark to light, and this adds the bend."""

import torch
from torch import Tensor

STEPS = 13
SCARCE = 0.25
"""A lightness counts half if the reference has this share as much of it as the result."""


def palette(lab: Tensor, weights: Tensor) -> Tensor:
    """From (1, 3, pixels): for each of STEPS lightnesses, its share of the weight, and that times its chroma."""
    steps = torch.linspace(0, 100, STEPS, device=lab.device)
    near = (1 - (lab[0, 0] - steps[:, None]).abs() / steps[1]).clamp_(min=0) * (weights / weights.sum().clamp(min=1e-9))
    return torch.cat([near.sum(1, keepdim=True), near @ lab[0, 1:].T], dim=1)


def missing(ours: Tensor, theirs: Tensor) -> Tensor:
    """The chroma that takes one palette to another, at each step that both have."""
    own, other = ours[:, :1], theirs[:, :1]
    trust = own / (own + 0.002) * other / (other + SCARCE * own + 0.002)
    return (1 + SCARCE) * trust * (theirs[:, 1:] / other.clamp(min=1e-9) - ours[:, 1:] / own.clamp(min=1e-9))


def at(steps: Tensor, light: Tensor) -> Tensor:
    """(1, channels, pixels), between the rows of `steps`."""
    place = (light[0, 0] * ((STEPS - 1) / 100)).clamp(0, STEPS - 1.001)
    below = place.long()
    return steps.T[:, below].lerp(steps.T[:, below + 1], place.frac())[None]
