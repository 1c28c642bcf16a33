"""What is done to each part of one person: as one reference has it, as several do, or as earlier in the shot."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from .grade import Regrade
from .lender import Lender, Lenders
from .measure import Measured
from .policy import POLICIES, Taking, takeable
from .rules import Rules, Treatment
from .transport import Sites

GLIMPSE = 0.25
"""A part that showed less than this share of what it shows now was seen too little to decide on."""


@dataclass
class Settled:
    """What a shot keeps for one person. Each part joins when it is first seen."""

    graded: Regrade
    had_face: bool
    treatments: dict[str, Treatment] = field(default_factory=dict)
    evening: dict[str, float] = field(default_factory=dict)
    mirroring: dict[int, Tensor] = field(default_factory=dict)
    """Of each reference's side light."""


@dataclass(frozen=True)
class Decision:
    graded: Regrade
    content: Measured
    taking: Taking
    as_one: bool
    treatments: dict[str, Treatment]
    patterns: Tensor | None
    """The tones to take off the skin's layer before its curves, and then those to put on it."""
    patches: dict[str, Tensor]
    """The chroma to take off a part before its curves. What passes in its own colour is a blotch in another."""
    toning: Sequence[tuple[Lender, float]]
    """The references of the grade, with their shares."""

    @classmethod
    def of(
        cls,
        settled: Settled,
        content: Measured,
        lenders: Lenders,
        taking: Taking,
        mask: Tensor | None,
        as_one: str | None,
    ) -> "Decision":
        everything, colourful = content.sites(), settled.graded.own.colourful
        rules = [Rules(content, everything, one, taking, colourful, mask is not None, as_one) for one in lenders.each]
        if rules[1:]:
            # Hair and lips are judged beside the skin that they will really have.
            skin = _mixed(lenders.weighted("skin", rules), lambda one: one.skin) if rules[0].skin else None
            rules = [replace(one, given_skin=skin) for one in rules]
        treatments = {}
        for part, sites in rules[0].selected(mask).items():
            earlier = settled.treatments.get(part)
            if earlier and (part == "background" or earlier.sites.area > GLIMPSE * sites.area):
                treatments[part] = _carried(earlier, sites)
                continue
            weighted = lenders.weighted(takeable(part), rules)
            treatments[part] = settled.treatments[part] = _mixed(weighted, lambda one: one.treatment(part, sites))  # noqa: B023
        for part in everything.keys() - settled.evening.keys():
            settled.evening[part] = sum(share * one.evening(part) for one, share in lenders.weighted(part, rules))
        mains = {part: POLICIES[part].evens_with or "" for part in treatments}
        patches = {
            part: settled.evening[main] * content.patches(part, everything[main])
            for part, main in mains.items()
            if main in everything and settled.evening[main]
        }
        patterns = _patterns(settled, content, lenders, taking, mask, bool(as_one))
        toning = () if as_one else lenders.weighted("grade", lenders.each)
        return cls(settled.graded, content, taking, bool(as_one), treatments, patterns, patches, toning)


def _mixed(weighted: Iterable[tuple[Rules, float]], decide: Callable[[Rules], Treatment | None]) -> Treatment:
    """A reference that lacks the part leaves its share to those that have it."""
    found = [(one, share) for rules, share in weighted if (one := decide(rules))]
    if len(found) == 1:
        return found[0][0]
    weights = [share * (one.lent + 1e-3) for one, share in found]
    curves = sum(one.curves * (weight / sum(weights)) for (one, _), weight in zip(found, weights, strict=True))
    return Treatment(found[0][0].sites, torch.as_tensor(curves), max(one.lent for one, _ in found))


def _carried(earlier: Treatment, sites: Sites) -> Treatment:
    curves = earlier.curves if len(earlier.curves) == 1 else sites.like(earlier.sites) @ earlier.curves
    return Treatment(sites, curves, earlier.lent)


def _patterns(
    settled: Settled, content: Measured, lenders: Lenders, taking: Taking, mask: Tensor | None, as_one: bool
) -> Tensor | None:
    if (ours := content.pattern) is None:
        return None
    kept, found = 1 - settled.evening.get("skin", 0.0), []
    fading, takes_light = ours.amounts.new_tensor([1, kept, kept]), content.portrait.selects_face(mask)
    for number, (one, shares) in enumerate(zip(lenders.each, lenders.shares, strict=True)):
        if (theirs := one.measured.pattern) and not as_one:
            mirroring = settled.mirroring.setdefault(number, ours.mirroring(theirs))
            found.append(ours.towards(theirs, mirroring, taking.times(shares), takes_light, fading))
    if not found:
        return ours.drawn.repeat(1, 2, 1, 1)
    owns, taken = (torch.stack(some) for some in zip(*found, strict=True))
    return torch.cat([own := owns.mean(0), own * fading[:, None, None] + taken.sum(0)], dim=1)
