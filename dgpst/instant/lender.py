"""What a reference has to give. It is measured once, however many pictures take its look."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..memo import Memo
from .curves import clear
from .exposure import USUAL_HIGHLIGHTS, highlights
from .grade import Grade
from .measure import Measured
from .policy import PAINTED, takeable
from .portrait import Portrait
from .transport import Sites

RIM = 0.05
"""Of what a mask leaves out of a part, but at most of all that it selects."""
_Each = TypeVar("_Each")


@dataclass(frozen=True)
class Lender:
    portrait: Portrait
    mask: Tensor | None
    pixels: Tensor | None = None
    """Only a medium needs them."""
    stocks: Memo[Any] = field(default_factory=lambda: Memo(1))
    """Its marks, at the size that they were last needed at."""

    @cached_property
    def measured(self) -> Measured:
        return Measured.of(self.portrait, self.portrait.lab, self.portrait.largest_face, self.mask)

    @cached_property
    def sites(self) -> dict[str, Sites]:
        return self.measured.sites(self.mask)

    @cached_property
    def together(self) -> dict[str, Sites]:
        """For each part, all that is selected."""
        return self.measured.sites(self.mask, as_one=True)

    @cached_property
    def shows_face(self) -> bool:
        return self.portrait.selects_face(self.mask)

    @cached_property
    def highlights(self) -> float:
        return highlights(self.portrait, self.mask) if self.shows_face else USUAL_HIGHLIGHTS

    @cached_property
    def grazed(self) -> dict[str, float]:
        """How many cells of each part may be no more than the rim of a cut-out or of the mask."""
        whole, opaque, selected = (self._areas(x) for x in (1, self.portrait.visible(), self._shown))
        rims = RIM * (whole - selected).clamp(max=selected.sum()).maximum(whole - opaque)
        return dict(zip(PAINTED, rims.tolist(), strict=True))

    @cached_property
    def toned(self) -> dict[str, float]:
        """How far each part's lightness alone says its colour, as in a sepia print where it is not tinted by hand."""
        if not self.shows_face or not (toned := float(1 - self.grade.colourful)):
            return dict.fromkeys(PAINTED, 0.0)
        lab, counted = self.portrait.lab.flatten(2), (self.measured.counted * self._shown)[0].flatten(1)
        strays = counted @ (lab[:, 1:] - self.grade.chroma_at(lab[:, :1]))[0].T / (counted.sum(1, keepdim=True) + 1)
        return {part: toned * float(1 - clear(stray / 2)) for part, stray in zip(PAINTED, strays, strict=True)}

    def grade_for(self, own: Grade) -> Grade:
        """A selection's darkest and lightest are not the picture's black and white, and only a face shows a cast."""
        if self.mask is None:
            return self.grade
        return self.grade.with_ends_of(own) if self.shows_face else own

    def as_one(self, content: Portrait, content_mask: Tensor | None) -> str | None:
        """The content's main part, if the masks cover different things, which means "this from there"."""
        if self.mask is None or content_mask is None:
            return None
        ours, theirs = content.area(content.painted * content.visible(content_mask)), self._areas(self._shown)
        overlap = torch.minimum(ours / ours.sum(), 4 * theirs / theirs.sum()).sum()
        return PAINTED[int(ours.argmax())] if overlap < 0.5 else None

    @cached_property
    def grade(self) -> Grade:
        return Grade.of(self.portrait, self.mask)

    @cached_property
    def _shown(self) -> Tensor:
        return self.portrait.visible(self.mask)

    def _areas(self, shown: Tensor | float) -> Tensor:
        return self.portrait.area(self.portrait.painted * shown)


@dataclass(frozen=True)
class Lenders:
    """The references of one look."""

    each: Sequence[Lender]
    shares: Sequence[dict[str, float]]
    """For each, its share of each of TAKEABLE."""

    def weighted(self, part: str, values: Sequence[_Each]) -> list[tuple[_Each, float]]:
        """Of a value for each reference, those that lend the part. If none does, none is taken, and any serves."""
        shares = (one[takeable(part)] for one in self.shares)
        return [(value, share) for value, share in zip(values, shares, strict=True) if share] or [(values[0], 1.0)]

    @property
    def shows_face(self) -> bool:
        return any(one.shows_face for one, _ in self.weighted("grade", self.each))

    @property
    def highlights(self) -> float:
        return sum(one.highlights * share for one, share in self.weighted("grade", self.each))

    def grade_for(self, own: Grade) -> Grade:
        return Grade.mixed([(one.grade_for(own), share) for one, share in self.weighted("grade", self.each)])

    def as_one(self, content: Portrait, content_mask: Tensor | None) -> str | None:
        return None if self.each[1:] else self.each[0].as_one(content, content_mask)
