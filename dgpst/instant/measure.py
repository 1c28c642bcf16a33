"""The colours of each part of a picture, measured once for each feature cell. A mask then only weighs the cells."""

from dataclasses import dataclass

from torch import Tensor

from ..imaging.images import scaled, size_of
from ..imaging.smoothing import box, nearest_mean
from ..imaging.tensors import constant
from ..regions.faces import Face
from . import curves
from .face import Pattern
from .face_frame import mean
from .policy import PAINTED, POLICIES
from .portrait import Portrait
from .tones import to_tones
from .transport import Sites

STRANDS = 10
"""Loose strands lie this far out in the backdrop, in pixels of the regions."""
PATCHES = 24
"""So many fit across a face. Finer colour is texture: freckles, pores, single strands."""


@dataclass(frozen=True)
class Measured:
    portrait: Portrait
    tones: Tensor
    pattern: Pattern | None
    plain: Tensor
    """The tones without the pattern."""
    counted: Tensor
    """For each of PAINTED, the pixels that are mostly of it."""
    sums: Tensor
    """(parts, cells, moments)"""

    @classmethod
    def of(cls, portrait: Portrait, lab: Tensor, face: Face | None, mask: Tensor | None = None) -> "Measured":
        """`lab` may be the portrait's own, or graded. The pattern is that of the face, as far as `mask` shows it."""
        tones = plain = to_tones(lab)
        shares = portrait.painted
        counted = (2 * shares - 1).clamp_(min=0) * (2 * portrait.visible() - 1).clamp(min=0)
        # Strands lie far out in the backdrop, and it shows through them half as far in.
        for part, other, reach in (("background", "hair", STRANDS), ("hair", "background", STRANDS / 2)):
            near = box(portrait.share(other), round(reach * portrait.detail))
            counted.narrow(1, PAINTED.index(part), 1).mul_((1 - 8 * near).clamp(min=0.1))
        if pattern := face and face.landmarks and Pattern.of(portrait, tones, face.landmarks, mask):
            counted.narrow(1, PAINTED.index("skin"), 1).mul_(pattern.bare)
            lit = constant(tuple(policy.lit for policy in POLICIES.values()), tones)
            plain = tones - pattern.drawn * (lit.T @ shares.flatten(2)).view(tones.shape)
        return cls(portrait, tones, pattern, plain, counted, portrait.cell_sums(counted, curves.moments(plain)))

    def sites(self, mask: Tensor | None = None, as_one: bool = False) -> dict[str, Sites]:
        """Of the parts that `mask` shows. With `as_one`, each has those of them all."""
        sums = self.sums
        if mask is not None:
            selected = self.portrait.cell_sums(self.counted, (2 * self.portrait.visible(mask) - 1).clamp(min=0))
            # A cell that the mask's edge runs through has the colours of both sides.
            sums = sums * (selected / sums[..., :1].clamp(min=1e-9)) ** 4
        if as_one:
            (whole,) = Sites.each(self.portrait, sums.sum(0, keepdim=True))
            return dict.fromkeys(PAINTED, whole) if whole else {}
        found = zip(PAINTED, Sites.each(self.portrait, sums), strict=True)
        return {part: sites for part, sites in found if sites}

    def patches(self, part: str, usual: Sites) -> Tensor:
        """On a coarser grid, how the part's chroma strays broadly from what those sites have at the same tone."""
        line = curves.Colours.of(usual.sums.sum(0, keepdim=True))
        tint = curves.tinting(line.tint[..., None, None], self.plain[:, :1] - line.light)
        stray = self.plain[:, 1:] - line.chroma[..., None, None] - tint
        grid = scaled(size_of(stray), min(1, PATCHES / self.portrait.face_side))
        # The lids' colour is taken off with the pattern.
        weights = (self.portrait.share(part) - (self.pattern.lids if self.pattern else 0)).clamp(min=0) ** 4
        return nearest_mean(stray, weights * self.portrait.visible(), grid, 1)

    def colour(self, part: str) -> Tensor:
        """Its mean Lab before any grade."""
        return mean(self.portrait.lab, self.of_part(part)).flatten()

    def brightest(self, part: str, graded: bool = True) -> Tensor:
        """The chroma of its lightest pixels, as a row."""
        weights = self.of_part(part) * (self.portrait.lab[:, :1] / 100) ** 8 + 1e-20
        return mean((self.tones if graded else to_tones(self.portrait.lab))[:, 1:], weights / weights.sum()).flatten(1)

    def of_part(self, part: str) -> Tensor:
        return self.counted.narrow(1, PAINTED.index(part), 1)
