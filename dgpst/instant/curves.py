"""Curves: the few numbers that say how one place's tones change, and how they follow from statistics."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .policy import Policy
from .tones import steps_at

TONE = 3
"""Their first numbers: a tone, what it becomes, and the contrast around it."""
PIVOT, LEVEL, CONTRAST, GAIN, SHIFT, TINT, NEUTRAL = 0, 1, 2, 3, slice(4, 6), slice(6, 8), 8
"""The others: the chroma's gain and shift (a, b), the tint per step of tone (a, b), and where that tint is 0."""
USUAL = 25.0
"""Further from its mean tone than this, a part's tint runs no further, and it changes less."""
SLIGHT = 5.0
"""A spread of tones, or a chroma, that hardly counts."""


def moments(values: Tensor) -> Tensor:
    """Of tones or Lab: eight channels whose weighted sums give `Colours`."""
    light, a, b = values.unbind(1)
    return torch.stack([torch.ones_like(a), light, a, b, light * light, light * a, light * b, a * a + b * b], dim=1)


@dataclass(frozen=True)
class Colours:
    """The statistics of sets of pixels, a row for each set."""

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
        tint = covariance / (variance + SLIGHT)
        rest = chroma_square - (chroma**2 + tint * covariance).sum(1, keepdim=True)
        return cls(light, chroma, variance, tint, rest.clamp(min=0))


def between(own_broad: Colours, new_broad: Colours, own: Colours, new: Colours, step: Tensor, policy: Policy) -> Tensor:
    """From one set of tones to another, and a `step` further. Light follows broader sets than colour does."""
    pivot, level = own_broad.light, new_broad.light + step[0]
    contrast = ((new_broad.light_variance + SLIGHT) / (own_broad.light_variance + SLIGHT)).sqrt()
    # Lightening makes a texture stronger by itself.
    most = policy.steepest ** ((1 - (level - pivot) / USUAL).clamp(0, 1.5) / 2)
    # Near black it shows less, and dark hair would be a flat shape.
    fainter = steps_at(pivot) / steps_at(level)
    least = policy.flattest * fainter.where(level < pivot, 1).clamp(min=1).sqrt()
    contrast = contrast.maximum(least).minimum(most).minimum(policy.steepest * fainter)
    gain = ((new.chroma_variance + 1e-3) / (own.chroma_variance + 1e-3)).sqrt().minimum(fading(own.chroma, new.chroma))
    # The colour noise of a dark part must not grow with it.
    gain = gain.minimum(steps_at(own.light) / steps_at(new.light))
    # The further a part is changed, the more its own patches of colour stand out.
    change = torch.cat([(level - pivot).mean(0), (new.chroma - own.chroma).mean(0)])
    gain = gain.minimum(1 - clear(change / 2) / 2)
    columns = [pivot, level, contrast, gain, new.chroma + step[1:] - gain * own.chroma]
    columns += [new.tint * contrast - own.tint * gain, own.light]
    return torch.cat([column.expand(len(gain), -1) for column in columns], dim=1)


def shifted(curves: Tensor, step: Tensor) -> Tensor:
    """Rows of curves, with this step of tones on top."""
    curves = curves.clone()
    curves[:, LEVEL] += step[0]
    curves[:, SHIFT] += step[1:]
    return curves


def clear(step: Tensor) -> Tensor:
    """From 0 for a step of tones that may come of measuring alone, to 1 for a clear one."""
    return (squared := step.square().sum()) / (squared + SLIGHT**2)


def fading(own: Tensor, new: Tensor) -> Tensor:
    """The most gain between two rows of chroma. Were colour subtracted, a brown beard's grey hairs would turn teal."""
    return ((new.norm(dim=1, keepdim=True) + SLIGHT) / (own.norm(dim=1, keepdim=True) + SLIGHT)).clamp(max=1)


def exposing(mean: Tensor, steps: Tensor | float = 0.0) -> Tensor:
    """A row of curves that lightens a part of this mean by so many steps, and does nothing else."""
    tone = mean[:1]
    return torch.cat([tone, tone + steps, mean.new_ones(2), mean.new_zeros(4), tone])[None]


def applied(curves: Tensor, tones: Tensor) -> Tensor:
    """Both have their numbers on axis 1."""
    pivot, level, contrast, gain, shift, tint, neutral = curves.split([1, 1, 1, 1, 2, 2, 1], dim=1)
    tone, chroma = tones[:, :1], tones[:, 1:]
    after = level + _bent(tone - pivot, contrast, level - pivot)
    # The shine on a darkened part has far more room for colour than it has colour.
    shine = (steps_at(level) / steps_at(after.maximum(level))).clamp(max=1) ** ((pivot - level) / USUAL).clamp(0, 0.5)
    return torch.cat([after, (gain * chroma + shift + tinting(tint, tone - neutral)) * shine], dim=1)


def tinting(tint: Tensor, above: Tensor) -> Tensor:
    """The chroma that a tint adds so far above its neutral tone."""
    return tint * USUAL * (above / USUAL).tanh()


def _bent(above: Tensor, contrast: Tensor, lightening: Tensor) -> Tensor:
    """What lies far from a part's mean changes less: lashes stay dark, and shine neither burns out nor turns grey."""
    above, lift = contrast * above, lightening.clamp(min=0)
    drop = (lift - lightening).clamp(max=USUAL) / 2
    of_dark = (lift + 2 * USUAL * (1 - contrast).clamp(min=0)).clamp(max=USUAL) - drop
    # On darkened skin, shine would look metallic. What needs more contrast keeps it.
    shed = torch.where(above > 0, lift + drop * (1.5 - contrast), of_dark)
    far = above.square()
    return above - shed * far / (far + (lift + USUAL) ** 2)
