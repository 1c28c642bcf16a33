"""Decides the curves of each part of one person, by its policy."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..imaging.colour import at_lightness
from . import curves
from .curves import CONTRAST, GAIN, LEVEL, OFFSET, PIVOT, SHIFT, TONE
from .measure import Measured
from .policy import PAINTED, POLICIES, Policy, Taking
from .portrait import Portrait
from .transport import Sites

RIM = 0.05
"""Of what a mask leaves out of a part, but at most of all that it selects."""
MOST_LIGHTENING = 34.0
"""Of hair and what is worn, in steps of lightness."""
TINTING = 0.8
"""The reference's share in the colour of what takes only a tint."""
BESIDE_SKIN = 0.6
"""How far the lightness of lips and brows depends on the complexion around them."""


@dataclass(frozen=True)
class Treatment:
    """What is done to one part."""

    sites: Sites
    curves: Tensor
    """One row, or one for each site."""
    lent: float = 0.0
    """How far the reference has this part to give."""


@dataclass(frozen=True)
class Lender:
    """What the reference has to give, to everyone in the content."""

    measured: Measured
    mask: Tensor | None
    sites: dict[str, Sites]
    as_one: str | None
    """The content's main part, if the masks cover different things and so mean "this takes its colour from there"."""
    grazed: dict[str, float]
    """How many cells of each part may be no more than the rim of a cut-out or of a mask."""
    asked: bool
    """Whether the content has a mask."""

    @classmethod
    def of(cls, reference: Portrait, mask: Tensor | None, content: Portrait, content_mask: Tensor | None) -> "Lender":
        measured, shares, as_one = Measured.of(reference, reference.lab), reference.painted, None
        transparent, left_out = (reference.area(shares * (1 - reference.visible(x))) for x in (None, mask))
        theirs = reference.area(shares) - left_out
        if mask is not None and content_mask is not None:
            ours = content.area(content.painted * content.visible(content_mask))
            overlap = (ours / ours.sum()).minimum(4 * theirs / theirs.sum()).sum()
            as_one = PAINTED[int(ours.argmax())] if overlap < 0.5 else None
        rims = RIM * left_out.clamp(max=theirs.sum()).maximum(transparent)
        return cls(
            measured,
            mask,
            measured.sites(mask, bool(as_one)),
            as_one,
            dict(zip(PAINTED, rims.tolist(), strict=True)),
            content_mask is not None,
        )

    def of_part(self, part: str) -> Sites | None:
        return _bare(self.sites) if part in ("skin", "neck") else self.sites.get(part)


@dataclass(frozen=True)
class Rules:
    """For one person, whose colours are graded already."""

    content: Measured
    lender: Lender
    taking: Taking
    black: Tensor
    colourful: Tensor

    def treatments(self, mask: Tensor | None) -> dict[str, Treatment]:
        """For the parts that the mask selects."""
        if self.lender.as_one:
            return self._as_one(self.lender.as_one, self.content.sites(mask, as_one=True))
        selected = self._everything if mask is None else self.content.sites(mask)
        return {part: self._treatment(part, sites) for part, sites in selected.items()}

    @cached_property
    def _everything(self) -> dict[str, Sites]:
        return self.content.sites()

    @cached_property
    def _skin(self) -> Treatment | None:
        """Of the whole face, whatever a mask selects, since its features are judged beside it."""
        ours, theirs = _bare(self._everything), self.lender.of_part("skin")
        if ours is None or theirs is None:
            return ours and Treatment(ours, curves.exposing(ours.mean))
        return self._towards("skin", ours, theirs, curves.exposing(ours.mean))

    def _as_one(self, main: str, selected: dict[str, Sites]) -> dict[str, Treatment]:
        if not selected or not self.lender.sites:
            return {}
        ours, main = selected[main], "skin" if main == "neck" else main
        return dict.fromkeys(selected, self._towards(main, ours, self.lender.sites[main], curves.exposing(ours.mean)))

    def _treatment(self, part: str, ours: Sites) -> Treatment:
        policy, skin, their_skin = POLICIES[part], self._skin, self.lender.of_part("skin")
        if skin and part in ("skin", "neck"):
            return skin

        def beside(before: Sites | None, share: float) -> Tensor | float:
            """This share of the factor from that skin's lightness to what ours comes to."""
            return ((skin.curves[0, LEVEL] + OFFSET) / (before.mean[0] + OFFSET)) ** share if skin and before else 1.0

        own = curves.exposing(ours.mean, beside(skin and skin.sites, policy.follows))
        if policy.like and (like := self.lender.of_part(policy.like)):
            own = self._tinted(
                own, part, ours, policy.like, self.taking[policy.like] * self._lent(policy.like, ours, like)
            )
        if (theirs := self.lender.of_part(part)) is None:
            return Treatment(ours, curves.exposing(ours.mean).lerp(own, self.taking[part]))
        return self._towards(part, ours, theirs, own, beside(their_skin, BESIDE_SKIN * policy.follows))

    def _towards(self, part: str, ours: Sites, theirs: Sites, own: Tensor, beside: Tensor | float = 1.0) -> Treatment:
        """`own` serves as far as the reference lacks the part. At an amount of 0, the part stays as it is."""
        policy, lent = POLICIES[part], self._lent(part, ours, theirs)
        if policy.white and not self.lender.as_one:
            taken = self._tinted(own, part, ours, part, 1.0)
            # Half-shut eyes are mostly shadow, which would make whites grey.
            taken[:, LEVEL] = (own[:, LEVEL] + (theirs.mean[0] * beside).maximum(own[:, LEVEL] - OFFSET / 2)) / 2
        else:
            taken = self._held(ours.curves_from(theirs, policy), ours, policy, beside)
        amounts = torch.full_like(own, self.taking[part])
        if part == "skin" and self.taking.keep_complexion:
            # A grey picture has no colour of skin to keep.
            amounts[:, TONE:] += (1 - self.taking[part]) * (1 - self.colourful)
        return Treatment(ours, curves.exposing(ours.mean).lerp(own.lerp(taken, lent), amounts), lent)

    def _held(self, found: Tensor, ours: Sites, policy: Policy, beside: Tensor | float) -> Tensor:
        """The curves, as far as our picture holds their change."""
        if policy.layer == "backdrop":
            return found
        pivot, level = found[:, [PIVOT]], found[:, [LEVEL]]
        above_black = (pivot - self.black).clamp(min=0) + 2
        most = pivot + ((policy.lightening - 1) * above_black).clamp(max=100 if policy.on_the_face else MOST_LIGHTENING)
        held = ((level + OFFSET) * beside - OFFSET).clamp(min=0).minimum(most)
        colour = torch.cat([level, found[:, SHIFT] + found[:, [GAIN]] * ours.mean[1:]], dim=1)
        found[:, SHIFT] += (at_lightness(colour, held) - colour)[:, 1:]
        deep = (((held - self.black).clamp(min=0) + 2) / above_black) ** policy.depth
        found[:, [LEVEL]] = held
        contrast = found[:, [CONTRAST]]
        # The pattern on a face brings its own contrast. Other parts may lose theirs only while they get no lighter.
        found[:, [CONTRAST]] = (
            deep * contrast.clamp(max=1) ** 0.6
            if policy.on_the_face
            else contrast.lerp(deep.maximum(contrast), (2 * deep - 2).clamp(0, 1))
        )
        return found

    def _tinted(self, own: Tensor, part: str, ours: Sites, like: str, share: float) -> Tensor:
        """These curves, with the colour of their `like`: of its lightest for a white part, or else at our lightness."""
        if POLICIES[part].white:
            before, after = self.content.brightest(part), self.lender.measured.brightest(like)
        else:
            before, after = (
                ours.mean[None, 1:],
                at_lightness(self.lender.sites[like].mean[None], own[:, [LEVEL]])[:, 1:],
            )
        tint, own = before.lerp(after, TINTING * share), own.clone()
        unlike = (after - before).norm() / ((after - before).norm() + curves.FAINT_CHROMA / 2)
        own[:, [GAIN]] = gain = curves.fading(before, tint) * (1 - TINTING * share * unlike)
        own[:, SHIFT] = tint * (1 - (1 - TINTING) * share * unlike) - gain * before
        return own

    def _lent(self, part: str, ours: Sites, theirs: Sites) -> float:
        if self.lender.as_one:
            return 1.0
        our_face, their_face = self._faces
        policy, rim = POLICIES[part], self.lender.grazed[part]
        least = min(policy.least, policy.least_if_asked) if self.lender.asked else policy.least
        enough = max(their_face * min(0.4 * ours.area / our_face, least) if least < 1 else least, 2 * rim)
        return min(1.0, max(0.0, theirs.area - rim) / (enough - rim)) ** 2

    @cached_property
    def _faces(self) -> list[float]:
        return [max(4.0, one.portrait.face_cells()) for one in (self.content, self.lender.measured)]


def _bare(sites: dict[str, Sites]) -> Sites | None:
    """The face's skin, or without a face, any other."""
    return sites.get("skin") or sites.get("neck")
