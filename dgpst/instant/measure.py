"""The colours of each part of a picture, measured once for each feature cell. A mask then only weighs the cells."""

from dataclasses import dataclass

from torch import Tensor

from ..imaging.smoothing import box
from ..regions.parts import indices
from . import curves
from .policy import PAINTED
from .portrait import Portrait
from .transport import Sites

LIDS_REACH = 0.08
"""In sides of the face."""
STRANDS = 10
"""Loose strands lie this far out in the backdrop, in pixels of the regions."""


@dataclass(frozen=True)
class Measured:
    portrait: Portrait
    lab: Tensor
    counted: Tensor
    """For each of PAINTED, the pixels that are mostly of it."""
    sums: Tensor
    """(parts, cells, moments)"""

    @classmethod
    def of(cls, portrait: Portrait, lab: Tensor) -> "Measured":
        """`lab` may be the portrait's own, or graded."""
        shares = portrait.painted
        counted = (2 * shares - 1).clamp_(min=0) * (2 * portrait.visible() - 1).clamp(min=0)
        near_hair = box(shares[:, [PAINTED.index("hair")]], round(STRANDS * portrait.detail))
        counted[:, :1] *= (1 - 8 * near_hair).clamp(min=0.1)
        # Beside the eyes lie lashes and make-up.
        reach = 1 + round(LIDS_REACH * portrait.face_cells() ** 0.5 * portrait.cell)
        near_eyes = box(portrait.regions[:, indices("eyes")], reach)
        counted[:, [PAINTED.index("skin")]] *= (1 - 40 * near_eyes).clamp(min=0.02)
        return cls(portrait, lab, counted, portrait.cell_sums(counted, curves.moments(lab)))

    def sites(self, mask: Tensor | None = None, as_one: bool = False) -> dict[str, Sites]:
        """Of the parts that `mask` shows. With `as_one`, each has those of them all."""
        sums = self.sums
        if mask is not None:
            selected = self.portrait.cell_sums(self.counted, (2 * self.portrait.visible(mask) - 1).clamp(min=0))
            # A cell that the mask's edge runs through has the colours of both sides.
            sums = sums * (selected / sums[..., :1].clamp(min=1e-9)) ** 4
        if as_one:
            whole = Sites.of(self.portrait, sums.sum(0))
            return dict.fromkeys(PAINTED, whole) if whole else {}
        found = zip(PAINTED, (Sites.of(self.portrait, own) for own in sums), strict=True)
        return {part: sites for part, sites in found if sites}

    def sampled(self, part: str, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Some of its pixels that `mask` shows: (1, 3, pixels) of Lab, their weights, and their rows and columns."""
        weights = (self.of_part(part) * (2 * self.portrait.visible(mask) - 1).clamp(min=0))[0, 0, ::2, ::2]
        rows, columns = (places := weights.nonzero()).T
        return self.lab[:, :, 2 * rows, 2 * columns], weights[rows, columns], 2 * places + 0.5

    def brightest(self, part: str) -> Tensor:
        """The chroma of its lightest pixels, as a row."""
        weights = self.of_part(part) * (self.lab[:, :1] / 100) ** 8 + 1e-20
        return (self.lab[:, 1:] * weights).sum((2, 3)) / weights.sum()

    def of_part(self, *parts: str) -> Tensor:
        return self.counted[:, [PAINTED.index(part) for part in parts]].sum(1, keepdim=True)
