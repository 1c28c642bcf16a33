"""Decides the curves of each part of one person, by its policy."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..imaging.colour import at_lightness
from . import curves
from .curves import GAIN, LEVEL, PIVOT, SHIFT, TONE
from .lender import Lender
from .measure import Measured
from .policy import POLICIES, Policy, Taking
from .tones import from_tones, to_tones
from .transport import Sites

TINTING = 0.8
"""What takes only a tint takes this much of it, and is grey for the rest."""
BESIDE_SKIN = 0.6
"""How far the tone of what follows the skin depends on the complexion around it."""
DYED = 30.0
"""Fog is grey, so a part that takes this much chroma may get twice as much lighter."""
ENOUGH, IF_ASKED = 0.4, 0.002
"""The reference has a part if it shows this share as much as the content; or, under a mask, this share of its face."""


@dataclass(frozen=True)
class Treatment:
    """What is done to one part."""

    sites: Sites
    curves: Tensor
    """One row, or one for each site."""
    lent: float = 0.0
    """How far the reference has this part to give."""


@dataclass(frozen=True)
class Rules:
    """For one person, whose colours are graded already."""

    content: Measured
    everything: dict[str, Sites]
    """Of its parts, whatever a mask selects."""
    lender: Lender
    taking: Taking
    colourful: Tensor
    asked: bool = False
    """Whether a mask asks for parts, so that a little of one is enough to lend it."""
    as_one: str | None = None
    given_skin: Treatment | None = None
    """What becomes of the skin, if other references have a say in that."""

    def selected(self, mask: Tensor | None) -> dict[str, Sites]:
        if self.as_one:
            return self.content.sites(mask, as_one=True) if self.lender.together else {}
        return self.everything if mask is None else self.content.sites(mask)

    def evening(self, part: str) -> float:
        """How far a part's own patches give way: as far as its colour changes, and is not matched place by place."""
        ours, theirs = self.everything[part], self.lender.sites.get(part)
        if POLICIES[part].evens_with != part or theirs is None or self.as_one:
            return 0.0
        changed = float(curves.clear(self.lender.measured.colour(part) - self.content.colour(part)))
        unmatched = 1 - ours.resembles(theirs, POLICIES[part].alike)
        return self.taking[part] * self._lent(part, ours, theirs) * changed * unmatched

    @cached_property
    def skin(self) -> Treatment | None:
        """Of the whole face, whatever a mask selects, since its features are judged beside it."""
        ours, theirs = _bare(self.everything), _bare(self.lender.sites)
        if self.given_skin or ours is None or theirs is None:
            return self.given_skin or (ours and Treatment(ours, curves.exposing(ours.mean)))
        return self._towards("skin", ours, theirs, curves.exposing(ours.mean))

    def treatment(self, part: str, ours: Sites) -> Treatment:
        if main := self.as_one:
            return self._towards(main, ours, self.lender.together[main], curves.exposing(ours.mean))
        policy, skin = POLICIES[part], self.skin
        if skin and part == "skin":
            return skin
        if skin and part == "neck":
            # It takes the face's step, from whatever tone it has, and evens out with it.
            found = skin.sites.average(skin.curves)
            found[PIVOT : LEVEL + 1] += ours.mean[0] - skin.sites.mean[0]
            return Treatment(ours, found[None], skin.lent)

        def beside(before: Sites | None) -> Tensor | float:
            """The part's share of the step from that skin's tone to what ours comes to."""
            return policy.follows * (skin.curves[0, LEVEL] - before.mean[0]) if skin and before else 0.0

        own = curves.exposing(ours.mean, beside(skin and skin.sites))
        if policy.like and (like := self.lender.sites.get(policy.like)):
            share = self.taking[policy.like] * self._lent(policy.like, ours, like)
            own = self._tinted(own, part, ours, policy.like, share)
        if (theirs := self.lender.sites.get(part)) is None:
            return Treatment(ours, curves.exposing(ours.mean).lerp(own, self.taking[part]))
        return self._towards(part, ours, theirs, own, BESIDE_SKIN * beside(_bare(self.lender.sites)))

    def _towards(self, part: str, ours: Sites, theirs: Sites, own: Tensor, beside: Tensor | float = 0.0) -> Treatment:
        """`own` serves as far as the reference lacks the part. At an amount of 0, the part stays as it is."""
        policy, lent = POLICIES[part], self._lent(part, ours, theirs)
        taken = _between(ours, theirs, policy, self._level(policy, ours, theirs, own[0, LEVEL], beside))
        if policy.white and not self.as_one:
            taken[:, GAIN:] = self._tinted(own, part, ours, part, 1.0)[:, GAIN:]
        amounts = torch.full_like(own, self.taking[part])
        if part == "skin" and self.taking.keep_complexion:
            # A grey picture has no colour of skin to keep.
            amounts[:, TONE:] += (1 - self.taking[part]) * (1 - self.colourful)
        return Treatment(ours, curves.exposing(ours.mean).lerp(own.lerp(taken, lent), amounts), lent)

    def _level(self, policy: Policy, ours: Sites, theirs: Sites, start: Tensor, beside: Tensor | float) -> Tensor:
        """The mean tone that a part comes to: theirs, or as near to it from `start` as our picture holds."""
        step = (theirs.mean[0] + beside - start).clamp(min=-policy.darker)
        if policy.spares_ends:
            beyond = (policy.flattest * ours.spread - theirs.spread).clamp(min=0)
            step = step - step.clamp(min=0).minimum(beyond)
        level = start + step.minimum(policy.lighter * (1 + theirs.mean[1:].norm() / DYED))
        if policy.below_skin and not self.as_one and (skin := self.skin):
            above = (ours.mean - skin.sites.mean)[0].clamp(min=curves.SLIGHT)
            level = level.minimum(skin.sites.mean_under(skin.curves)[0] + above)
        return level.view(1, 1)

    def _tinted(self, own: Tensor, part: str, ours: Sites, like: str, share: float) -> Tensor:
        """These curves, with the colour of their `like`: of its lightest for a white part, or else at our tone."""
        if POLICIES[part].white:
            before, after = self.content.brightest(part), self.lender.measured.brightest(like)
            # Teeth keep half of their own ivory, or they would look grey.
            wanted = (after + after.maximum(self.content.brightest(part, graded=False))) / 2
            # They are blue or green only under a light that makes skin so.
            if skin := _bare(self.lender.sites):
                wanted = wanted.maximum(skin.mean[1:].clamp(max=0))
        else:
            before = ours.mean[None, 1:]
            after = wanted = _chroma_at(self.lender.sites[like].mean[None], own[:, LEVEL, None])
            # Beside skin, a grey beard looks blue.
            if skin := _bare(self.lender.sites):
                wanted = wanted.lerp(skin.mean[1:], 1 - POLICIES[part].follows)
        own, taken = own.clone(), share * curves.clear(2 * (after - before))
        # Gums and a tongue that count as teeth keep some of their red.
        kept = POLICIES[part].white / 2
        own[:, GAIN], own[:, SHIFT] = 1 - taken * (1 - kept), taken * (TINTING * wanted - kept * before)
        return own

    def _lent(self, part: str, ours: Sites, theirs: Sites) -> float:
        if self.as_one:
            return 1.0
        our_face, their_face = self._faces
        least, rim = POLICIES[part].least, self.lender.grazed[part]
        if least < 1:
            least = min(least, ENOUGH * ours.area / our_face, IF_ASKED if self.asked else 1)
        return min(1.0, max(0.0, theirs.area - rim) / max(their_face * least - rim, rim)) ** 2

    @cached_property
    def _faces(self) -> list[float]:
        return [max(1.0, one.face_cells) for one in (self.content.portrait, self.lender.portrait)]


def _between(ours: Sites, theirs: Sites, policy: Policy, level: Tensor) -> Tensor:
    """The curves that give ours the colour of theirs, at this mean tone."""
    meant = torch.cat([level, _chroma_at(theirs.mean[None], level)], dim=1)[0]
    found = ours.curves_from(theirs, meant - theirs.mean, policy)
    # Their bends and the matches move the mean, and this moves it back.
    for _ in range(2):
        found = curves.shifted(found, meant - ours.mean_under(found))
    return found


def _chroma_at(tones: Tensor, tone: Tensor) -> Tensor:
    """Of the same colours, made lighter or darker."""
    return to_tones(at_lightness(from_tones(tones), from_tones(tone)))[:, 1:]


def _bare(sites: dict[str, Sites]) -> Sites | None:
    """The face's skin, or without a face, any other."""
    return sites.get("skin") or sites.get("neck")
