"""Paints a picture: each part of each person in its own layer, graded and then under its curves."""

from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import cast

import torch
from torch import Tensor

from ..imaging.colour import to_lab
from ..imaging.images import product, resample, size_of
from ..imaging.smoothing import fill
from ..imaging.tensors import constant
from ..regions.following import Follower
from .decision import Decision, Settled
from .exposure import brightened, gain_towards, highlights
from .grade import Grade, Regrade
from .layers import LEAST_SHARE, Layers
from .lender import Lenders
from .measure import Measured
from .painter import Painter
from .pieces import Piece, pieces
from .policy import POLICIES, Taking
from .portrait import Portrait

LEAST_LENT = 0.05


@dataclass
class Memory:
    """What the frames of a shot share. A single picture has one to itself."""

    gain: float | None = None
    people: dict[int, Settled] = field(default_factory=dict)
    """By their numbers. A group's backdrop is 0."""
    follower: Follower = field(default_factory=Follower)

    @property
    def had_face(self) -> bool:
        return any(one.had_face for one in self.people.values())


def styled(
    pixels: Tensor, content: Portrait, lenders: Lenders, taking: Taking, content_mask: Tensor | None, memory: Memory
) -> tuple[Tensor, dict[str, bool]]:
    """The content's `pixels` in the reference's look; and for each part that was to change, whether it was lent."""
    gain = memory.gain = memory.gain or gain_towards(highlights(content), lenders.highlights)
    before = pixels = pixels[:, :3]
    if content_mask is not None:
        content_mask = resample(content_mask / content_mask.max().clamp(min=1e-6), size_of(pixels)).to(pixels)
    if gain > 1:
        image = torch.cat([brightened(content.image[:, :3], gain), content.image[:, 3:]], dim=1)
        content, pixels = replace(content, image=image, lab=to_lab(image[:, :3])), brightened(before, gain)
    plans = _plans(content, lenders, taking, content_mask, memory)
    result = _painted(pixels, content, plans, content_mask)
    # Where the face keeps its exposure, a brightened part would glow beside it.
    kept = gain ** (1 - taking["grade"] * (lenders.shows_face and content.selects_face(content_mask)))
    if kept > 1:
        result = (brightened(before, gain / kept) + brightened(result, 1 / kept) - brightened(pixels, 1 / kept)).clamp(
            0, 1
        )
    return result, _lent(plans, taking)


def _plans(
    content: Portrait, lenders: Lenders, taking: Taking, content_mask: Tensor | None, memory: Memory
) -> list[tuple[Piece, Painter]]:
    """One for each piece that has anything selected."""
    as_one, selected, plans = lenders.as_one(content, content_mask), None, []
    if content_mask is not None:
        selected = resample(content_mask, size_of(content.lab))
        if content.people.several:
            content = replace(content, people=content.people.under(selected, content.regions))
    numbers = memory.follower.numbers_of(content.faces, content.regions)
    for piece in pieces(content):
        mask = None if selected is None else piece.cut(selected)
        if mask is not None and mask.max() <= 0.5:
            continue
        # A figure whose face does not show is taken for the first person.
        number = 0 if piece.place is None else numbers[piece.place] if numbers else 1
        settled = memory.people.get(number)
        if settled is None or (piece.face and not settled.had_face):
            own = Grade.of(content, piece.surroundings)
            settled = Settled(Regrade.of(own, lenders.grade_for(own), taking["grade"]), bool(piece.face))
            memory.people[number] = settled
        if not content.people.several:
            # The backdrop keeps its look when a second person comes.
            memory.people[0] = settled
        measured = Measured.of(piece.portrait, settled.graded(piece.portrait.image[:, :3]), piece.face)
        plans.append((piece, Painter(Decision.of(settled, measured, lenders, taking, mask, as_one))))
    return plans


def _painted(pixels: Tensor, content: Portrait, plans: list[tuple[Piece, Painter]], mask: Tensor | None) -> Tensor:
    """Under a mask, each pixel changes as what is selected of it does: the hair in it, say, and not the skin."""
    layers, size = Layers.of(pixels, content), size_of(pixels)
    change, selected = torch.zeros_like(pixels).flatten(2), torch.zeros_like(pixels[0, 0]).flatten()
    scale = constant(size_of(content.lab), pixels) / constant(size, pixels)
    selected_of = cache(partial(_selected, content, mask))
    for piece, painter in plans:
        territory = None if piece.territory is None else resample(piece.territory, size)
        for part in piece.parts:
            share, colours = layers.of_part(part)
            share = cast(Tensor, product(share, territory, selected_of(part), size=size)).flatten()
            if len(where := (share > LEAST_SHARE).nonzero()[:, 0]):
                in_each = where.expand(1, 3, -1)
                before = plain = colours.flatten(2).gather(2, in_each)
                if POLICIES[part].keeps_grain:
                    plain = layers.without_grain(part).flatten(2).gather(2, in_each)
                places = (torch.stack([where // size[1], where % size[1]], dim=1) + 0.5) * scale - piece.corner
                change.index_add_(2, where, (painter(part, before, plain, places) - before) * share[where])
                selected += share
    if mask is not None:
        change /= selected.maximum(mask.flatten()).clamp_(min=LEAST_SHARE)
    return change.view(pixels.shape).add_(pixels).clamp_(0, 1)


def _selected(content: Portrait, mask: Tensor | None, part: str) -> Tensor | None:
    """How far the mask selects this part, as the nearest pixels that hold nothing else tell."""
    if mask is None:
        return None
    share = content.share(part)
    return fill(resample(mask, size_of(share)), (share / share.max().clamp(min=1e-6)) ** 8)


def _lent(plans: list[tuple[Piece, Painter]], taking: Taking) -> dict[str, bool]:
    """A mask's soft edge selects no part that it only grazes."""
    wanted = [(part, one) for _, painter in plans for part, one in painter.decided.items() if taking.changes(part)]
    most, lent = max((one.sites.area for _, one in wanted), default=0.0), {}
    for part, one in wanted:
        if one.sites.area > 0.1 * most:
            name = POLICIES[part].called or part
            lent[name] = lent.get(name, False) or one.lent > LEAST_LENT
    return lent
