"""Curves: the few numbers that say how one place's colours change, and how they follow from colour statistics."""

from dataclasses import dataclass

import torch
from torch import Tensor

TONE = 3
"""Their first numbers: a lightness, what it becomes, and the contrast around it."""
PIVOT, LEVEL, CONTRAST, GAIN, SHIFT, TINT, NEUTRAL = 0, 1, 2, 3, slice(4, 6), slice(6, 8), 8
"""The others: the chroma's gain and shift (a, b), the tint per unit of lightness (a, b), and where that tint is 0."""
OFFSET = 16.0
"""Under more or less light, a surface's lightness plus this, and its chroma, all change by one factor."""
LEAST_CONTRAST = 0.6
TINT_RANGE = 25.0
BURNT = 86.0
STEEPEST = 2.0, 1.25
"""How much steeper than its contrast a tone curve may run towards black or white, on a figure and on a backdrop."""
DYED = 0.7
"""What is darker than this share of its part's level takes less of its colour."""
FAINT_CHROMA = 6.0
"""A chroma that hardly counts as a colour."""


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
    contrast = ((new_broad.light_variance + 4) / (own_broad.light_variance + 4)).sqrt()
    contrast = contrast.clamp(LEAST_CONTRAST, most_contrast)
    gain = ((new.chroma_variance + 0.01) / (own.chroma_variance + 0.01)).sqrt().clamp(max=1)
    gain = gain.minimum(fading(own.chroma, new.chroma))
    columns = [own_broad.light, new_broad.light, contrast, gain, new.chroma - gain * own.chroma]
    columns += [new.tint * contrast - own.tint * gain, own.light]
    return torch.cat([column.expand(len(gain), -1) for column in columns], dim=1)


def fading(own: Tensor, new: Tensor) -> Tensor:
    """The most gain between two rows of chroma. Were colour subtracted, a brown beard's grey hairs would turn teal."""
    return ((new.norm(dim=1, keepdim=True) + FAINT_CHROMA) / (own.norm(dim=1, keepdim=True) + FAINT_CHROMA)).clamp(
        max=1
    )


def exposing(mean: Tensor, factor: Tensor | float = 1.0) -> Tensor:
    """A row of curves that multiplies the lightness of a part of this mean Lab, and leaves its colour alone."""
    light, one = mean[:1], torch.ones_like(mean[:1])
    return torch.cat([light, (light * factor).clamp(max=100), one * factor, one, mean.new_zeros(4), light])[None]


def shifted(curves: Tensor, change: Tensor) -> Tensor:
    """The same curves with this change of Lab on top. Both have their numbers on axis 1."""
    curves = curves.clone()
    curves[:, LEVEL] = (curves[:, LEVEL] + change[:, 0]).clamp(0, 100)
    curves[:, SHIFT] += change[:, 1:]
    return curves


def with_pattern(curves: Tensor, strays: Tensor, their_light: Tensor) -> Tensor:
    """Curves between two means, moved to where our Lab and then theirs stray by this much, on axis 1."""
    curves = curves.expand(-1, -1, strays.shape[2]).clone()
    pivot, level = curves[:, PIVOT] + OFFSET, curves[:, LEVEL] + OFFSET
    own, new = strays[:, :3], strays[:, 3:] * (level / (their_light + OFFSET))[:, None]
    curves[:, CONTRAST] *= ((1 + new[:, 0] / level) / (1 + own[:, 0] / pivot)).clamp(0.4, 1.2)
    curves[:, PIVOT] += own[:, 0]
    curves[:, NEUTRAL] += own[:, 0]
    # A reference's burnt-out and blocked-up patches are not lent.
    brightest = curves[:, PIVOT].maximum(curves[:, LEVEL]).clamp(min=BURNT)
    curves[:, LEVEL] = (curves[:, LEVEL] + new[:, 0]).maximum(curves[:, LEVEL] / 2).minimum(brightest)
    curves[:, SHIFT] += new[:, 1:] - curves[:, [GAIN]] * own[:, 1:]
    return curves


def applied(curves: Tensor, lab: Tensor, black: Tensor, is_backdrop: bool) -> Tensor:
    """Lab under its curves, both with their numbers on axis 1. The tone curve bends, so it neither fogs nor clips."""
    pivot, level, contrast, gain, shift, tint, neutral = curves.split([1, 1, 1, 1, 2, 2, 1], dim=1)
    light, chroma = lab[:, :1], lab[:, 1:]
    above = light > pivot
    before, after = (torch.where(above, 100 - at, at - black).clamp_(min=0.5) for at in (pivot, level))
    # What is lightened stops short of white, or its highlights would turn to chalk.
    after = after.where(~above, after * (after / before).clamp_(max=1).sqrt_().sqrt_())
    after = after.minimum(STEEPEST[is_backdrop] * contrast.clamp(min=1) * before)
    distance = light - pivot
    way, bend = (distance.abs() / before).clamp_(max=1), contrast * before / after
    light_now = level + distance * contrast / (1 + (bend - 1) * way)
    coloured = gain * chroma + shift + tint * TINT_RANGE * ((light - neutral) / TINT_RANGE).tanh()
    # Lashes, pupils and roots are too dark to show a dye.
    shown = ((light_now - black) / (DYED * (level - black)).clamp(min=1)).clamp_(0, 1)
    dimmed = chroma * ((light_now + 1) / (light + 1)).clamp_(0, 1).square_()
    return torch.cat([light_now, dimmed.lerp_(coloured, shown * (2 - shown))], dim=1)
