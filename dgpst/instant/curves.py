"""Curves: the few numbers that say how one place's colours change, and how they follow from colour statistics."""

from dataclasses import dataclass

import torch
from torch import Tensor

TONE = 3
"""Their first numbers: a lightness, what it becomes, and the contrast around it."""
CHROMA = 6
"""The others: the chroma's gain and shift (a, b), the tint per unit of lightness (a, b), and where that tint is 0."""
PIVOT, LEVEL, CONTRAST, SHIFT, TINT = 0, 1, 2, slice(4, 6), slice(6, 8)
LEAST_CONTRAST = 0.6
STEEPEST = 1.25
"""How much steeper than its contrast a tone curve may run towards black or white; more would bring up noise."""
TINT_RANGE = 25.0


def moments(lab: Tensor) -> Tensor:
    """Eight channels whose weighted sums give `Colours`."""
    light, a, b = lab.unbind(1)
    return torch.stack([torch.ones_like(a), light, a, b, light * light, light * a, light * b, a * a + b * b], dim=1)


@dataclass(frozen=True)
class Colours:
    """The Lab statistics of sets of pixels, a row for each set."""

    light: Tensor
    chroma: Tensor
    light_variance: Tensor
    tint: Tensor
    """How chroma runs with lightness."""
    chroma_variance: Tensor
    """What lightness does not explain."""

    @classmethod
    def of(cls, sums: Tensor) -> "Colours":
        _, light, chroma, square, joint, chroma_square = (sums / sums[:, :1].clamp(min=1e-12)).split(
            [1, 1, 2, 1, 2, 1], 1
        )
        variance, covariance = (square - light**2).clamp(min=0), joint - light * chroma
        tint = covariance / (variance + 20)
        rest = chroma_square - (chroma**2 + tint * covariance).sum(1, keepdim=True)
        return cls(light, chroma, variance, tint, rest.clamp(min=0))


def between(own_broad: Colours, new_broad: Colours, own: Colours, new: Colours, most_contrast: float) -> Tensor:
    """The curves that turn one set of colours into another. Light follows broader sets than colour does."""
    contrast = (
        ((new_broad.light_variance + 4) / (own_broad.light_variance + 4)).sqrt().clamp(LEAST_CONTRAST, most_contrast)
    )
    gain = ((new.chroma_variance + 0.01) / (own.chroma_variance + 0.01)).sqrt().clamp(max=1)
    tint = new.tint * contrast - own.tint * gain
    return torch.cat(
        [own_broad.light, new_broad.light, contrast, gain, new.chroma - gain * own.chroma, tint, own.light], 1
    )


def shifted(curves: Tensor, change: Tensor) -> Tensor:
    """The same curves with this change of Lab on top. Both have their numbers on axis 1."""
    curves = curves.clone()
    curves[:, LEVEL] = (curves[:, LEVEL] + change[:, 0]).clamp(0, 100)
    curves[:, SHIFT] += change[:, 1:]
    return curves


def applied(curves: Tensor, lab: Tensor, black: Tensor | float = 0.0, white: Tensor | float = 100.0) -> Tensor:
    """Lab under its curves. The tone curve bends to end at `black` and `white`, so it neither fogs nor clips."""
    pivot, level, contrast, gain, shift, tint, neutral = curves.split([1, 1, 1, 1, 2, 2, 1], dim=1)
    light, chroma = lab[:, :1], lab[:, 1:]
    above = light > pivot
    before = torch.where(above, 100 - pivot, pivot).clamp(min=0.5)
    after = torch.minimum(
        torch.where(above, white - level, level - black).clamp(min=0.5), STEEPEST * contrast.clamp(min=1) * before
    )
    way, bend = ((light - pivot).abs() / before).clamp(max=1), contrast * before / after
    curve = (light - pivot).sign() * after * bend * way / (1 + (bend - 1) * way)
    return torch.cat(
        [level + curve, gain * chroma + shift + tint * TINT_RANGE * ((light - neutral) / TINT_RANGE).tanh()], 1
    )
