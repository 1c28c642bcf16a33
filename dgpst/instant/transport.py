"""Matches the places of one part of a portrait with those of another's."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.tensors import constant
from . import curves
from .curves import SLIGHT, Colours
from .policy import Policy
from .portrait import Portrait
from .tones import from_tones, to_tones

MATCH_TEMPERATURE = 0.02
COLOUR_TEMPERATURE = 0.07
LIGHT_TEMPERATURE = 0.2
TONE_WEIGHT = 0.2
"""Shadow prefers shadow and highlight prefers highlight, by this much beside the features."""
BALANCING_ROUNDS = 2


@dataclass(frozen=True)
class Sites:
    """The feature cells that one part occupies, each with the colours of that part's pixels alone."""

    cells: Tensor
    sums: Tensor
    descriptors: Tensor
    tones: Tensor
    """Lightness within the part, in standard deviations."""
    area: float
    """In cells."""

    @classmethod
    def each(cls, portrait: Portrait, sums: Tensor) -> "list[Sites | None]":
        """From (parts, cells, moments)."""
        shows = sums[..., 0] > 0.02
        counts, areas = torch.stack([shows.to(sums).sum(1), (sums[..., 0] * shows).sum(1)]).tolist()
        found = zip(shows.nonzero()[:, 1].split(list(map(round, counts))), sums, areas, strict=True)
        return [cls._of(portrait, cells, own[cells], area) if len(cells) else None for cells, own, area in found]

    @classmethod
    def _of(cls, portrait: Portrait, cells: Tensor, sums: Tensor, area: float) -> "Sites":
        share, whole = sums[:, :1] / sums[:, 0].sum(), Colours.of(sums.sum(0, keepdim=True))
        tones = (sums[:, 1:2] / sums[:, :1] - whole.light) / (whole.light_variance + SLIGHT**2).sqrt()
        # Without what the whole part shares, and without left and right, so that a mirrored pose matches as well.
        described, across = portrait.descriptors[cells], (cells % portrait.grid[1])[:, None].to(sums)
        described, across = described - share.T @ described, across - share.T @ across
        described = described - across * ((share * across).T @ described) / (share.T @ across**2 + 1)
        return cls(cells, sums, F.normalize(described, dim=1), tones, area)

    @property
    def mass(self) -> Tensor:
        return self.sums[:, 0]

    @cached_property
    def mean(self) -> Tensor:
        return self._mean_of(self._samples)

    def mean_under(self, found: Tensor) -> Tensor:
        """Once it is painted with these curves."""
        return self._mean_of(curves.applied(found[..., None], self._samples))

    def _mean_of(self, tones: Tensor) -> Tensor:
        """The tones of their mean Lab, which is what the eye sees from afar."""
        return to_tones(self.average(from_tones(tones).mean(2))[None])[0]

    @cached_property
    def _samples(self) -> Tensor:
        """A darker and a lighter pixel stand for each site."""
        own = Colours.of(self.sums)
        aside = own.light_variance.sqrt() * constant((-1, 1), self.sums)
        return torch.cat(
            [(own.light + aside)[:, None], own.chroma[..., None] + own.tint[..., None] * aside[:, None]], 1
        )

    @property
    def spread(self) -> Tensor:
        """Of its tones."""
        return Colours.of(self.sums.sum(0, keepdim=True)).light_variance.sqrt()[0, 0]

    @property
    def usual(self) -> Tensor:
        """The median lightness."""
        light, order = (self.sums[:, 1] / self.mass).sort()
        return light[(self.mass[order].cumsum(0) < self.mass.sum() / 2).sum()]

    def average(self, rows: Tensor) -> Tensor:
        """Of one row for each site, or of one for all."""
        return self.mass @ rows.expand(len(self.mass), *rows.shape[1:]) / self.area

    def likeness(self, other: "Sites") -> Tensor:
        return self.descriptors @ other.descriptors.T - TONE_WEIGHT * (self.tones - other.tones.T) ** 2

    def like(self, other: "Sites") -> Tensor:
        """For each site, the share that each of the other's has in it."""
        kernel = _kernel(self.descriptors @ other.descriptors.T, 2 * MATCH_TEMPERATURE) * other.mass
        return kernel / kernel.sum(1, keepdim=True)

    def resembles(self, other: "Sites", alike: float) -> float:
        """From 0 to 1, as the mean likeness of each site's best match passes `alike`.

        Between parts that have one colour already, a difference from place to place is mostly a wrong match.
        """
        best = self.average((self.descriptors @ other.descriptors.T).amax(1))
        return float((4 * (best - alike) / (1 - alike)).clamp(0, 1) * curves.clear(other.mean - self.mean))

    def drawn_from(self, other: "Sites", likeness: Tensor) -> Tensor:
        """Each site's moments from its matches, balanced (Sinkhorn) so that all of the other part is drawn on."""
        kernel = _kernel(likeness, MATCH_TEMPERATURE)
        supply, demand = other.mass / other.mass.sum(), self.mass / self.mass.sum()
        scale = supply
        for _ in range(BALANCING_ROUNDS):
            scale = supply / ((demand / (kernel @ scale)) @ kernel)
        drawn = kernel @ (other.sums * (scale / other.mass)[:, None])
        return drawn / drawn[:, :1]

    def curves_from(self, other: "Sites", step: Tensor, policy: Policy) -> Tensor:
        """Matching the part with itself in the same way cancels the blur of matching, and makes a self-match exact."""
        light = colour = torch.cat([one.sums.sum(0, keepdim=True) for one in (self, other)], dim=1)
        if policy.alike < 1 and (local := self.resembles(other, policy.alike)):
            alike = self.likeness(self)
            both = torch.cat([self.drawn_from(self, alike), self.drawn_from(other, self.likeness(other))], dim=1)
            both = both.lerp(torch.cat([half / half[:, :1] for half in light.chunk(2, dim=1)], dim=1), 1 - local)
            both = both * self.mass[:, None]
            colour = _kernel(alike, COLOUR_TEMPERATURE) @ both
            light = _kernel(alike, LIGHT_TEMPERATURE) @ both if policy.layer == "backdrop" else light
        halves = [Colours.of(half) for sums in (light, colour) for half in sums.chunk(2, dim=1)]
        return curves.between(*halves, step=step, policy=policy)


def _kernel(likeness: Tensor, temperature: float) -> Tensor:
    return ((likeness - likeness.amax(1, keepdim=True)) / temperature).clamp_(min=-30).exp_()
