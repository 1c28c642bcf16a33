"""Matches the places of one part of a portrait with those of another's."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from . import curves
from .curves import Colours
from .policy import Policy
from .portrait import Portrait

MATCH_TEMPERATURE = 0.04
COLOUR_TEMPERATURE = 0.07
LIGHT_TEMPERATURE = 0.2
TONE_WEIGHT = 0.2
"""Shadow prefers shadow and highlight prefers highlight, by this much beside the features."""
BALANCING_ROUNDS = 5


@dataclass(frozen=True)
class Sites:
    """The feature cells that one part occupies, each with the colours of that part's pixels alone."""

    cells: Tensor
    sums: Tensor
    descriptors: Tensor
    tones: Tensor
    """Lightness within the part, in standard deviations."""

    @classmethod
    def of(cls, portrait: Portrait, sums: Tensor) -> "Sites | None":
        cells = (sums[:, 0] > 0.02).nonzero()[:, 0]
        if not len(cells):
            return None
        sums = sums[cells]
        share, whole = sums[:, :1] / sums[:, 0].sum(), Colours.of(sums.sum(0, keepdim=True))
        tones = (sums[:, 1:2] / sums[:, :1] - whole.light) / (whole.light_variance + 25).sqrt()
        # Without what the whole part shares, and without left and right, so that a mirrored pose matches as well.
        described, across = portrait.descriptors[cells], (cells % portrait.grid[1])[:, None].to(sums)
        described, across = described - share.T @ described, across - share.T @ across
        described = described - across * ((share * across).T @ described) / (share.T @ across**2 + 1)
        return cls(cells, sums, F.normalize(described, dim=1), tones)

    @property
    def mass(self) -> Tensor:
        return self.sums[:, 0]

    @cached_property
    def area(self) -> float:
        """In cells."""
        return float(self.mass.sum())

    @cached_property
    def mean(self) -> Tensor:
        return self.sums[:, 1:4].sum(0) / self.mass.sum()

    @property
    def usual(self) -> Tensor:
        """The median lightness."""
        light, order = (self.sums[:, 1] / self.mass).sort()
        return light[(self.mass[order].cumsum(0) < self.mass.sum() / 2).sum()]

    def likeness(self, other: "Sites") -> Tensor:
        return self.descriptors @ other.descriptors.T - TONE_WEIGHT * (self.tones - other.tones.T) ** 2

    def drawn_from(self, other: "Sites", likeness: Tensor) -> Tensor:
        """Each site's moments from its matches, balanced (Sinkhorn) so that all of the other part is drawn on."""
        kernel = _kernel(likeness, MATCH_TEMPERATURE)
        supply, demand = other.mass / other.mass.sum(), self.mass / self.mass.sum()
        scale = supply
        for _ in range(BALANCING_ROUNDS):
            scale = supply / ((demand / (kernel @ scale)) @ kernel)
        drawn = kernel @ (other.sums * (scale / other.mass)[:, None])
        return drawn / drawn[:, :1]

    def curves_from(self, other: "Sites", policy: Policy) -> Tensor:
        """Matching the part with itself in the same way cancels the blur of matching, and makes a self-match exact."""
        light = colour = torch.cat([one.sums.sum(0, keepdim=True) for one in (self, other)], dim=1)
        if not policy.on_the_face:
            alike = self.likeness(self)
            both = torch.cat([self.drawn_from(self, alike), self.drawn_from(other, self.likeness(other))], dim=1)
            both = both * self.mass[:, None]
            colour = _kernel(alike, COLOUR_TEMPERATURE) @ both
            light = _kernel(alike, LIGHT_TEMPERATURE) @ both if policy.layer == "backdrop" else light
        halves = (Colours.of(half) for sums in (light, colour) for half in sums.chunk(2, dim=1))
        return curves.between(*halves, most_contrast=policy.contrast)


def _kernel(likeness: Tensor, temperature: float) -> Tensor:
    return ((likeness - likeness.amax(1, keepdim=True)) / temperature).clamp_(min=-30).exp_()
