"""A frame that was seen and painted in full, and how its change reaches the frames around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ...imaging.bars import keep_bars
from ...imaging.finish import detail_slopes
from ...imaging.images import resample, scaled, size_of
from ...imaging.marks import Marks
from ...imaging.smoothing import box
from ...settings import PAINTED_FIT
from .motion import moved, was_in_frame

UNMOVED, SAME_COLOUR = 0.015, 0.05
"""In RGB: what differs by less is the same pixel as before; and the same thing, after following it."""
CALM = 5
"""In pixels of the regions. So near to anything that moves, a pixel that looks the same may be of another thing."""
MISREAD = 0.08
"""In RGB. A change that is off by more was misread, and is not held once two anchors agree on another."""


@dataclass(frozen=True)
class Painted:
    small: Tensor
    styled: Tensor
    cover: Tensor
    """The people's share of each pixel."""
    mask: Tensor | None
    mask_moves: bool
    has_face: bool
    repaint: Callable[[Tensor], Marks] | None
    """Gives a styled copy its marks."""
    marks: Marks | None = None
    own_change: Tensor | None = None
    """Before it was held to an earlier anchor's."""
    inside: tuple[slice, slice] | None = None
    """Between the bars of its shot, which a fade would hide from a single frame."""

    def alone(self) -> "Painted":
        return replace(self, marks=self.repaint and self.repaint(self.styled))

    def keep_bars(self, frame: Tensor, result: Tensor) -> None:
        if self.inside:
            keep_bars(frame, result, self.inside)

    @cached_property
    def change(self) -> Tensor:
        return self.styled - self.small[:, :3]

    @cached_property
    def slopes(self) -> Tensor:
        return detail_slopes(self.small[:, :3], self.change, PAINTED_FIT).flatten(0, 1)[None]

    def adapted(self, off: Tensor, flow: Tensor | None = None) -> Tensor:
        """What the change gains where the colours are a little off. A grey look, for one, takes their tint away."""
        slopes = resample(self.slopes if flow is None else moved(self.slopes, flow), size_of(off))
        return (slopes.view(3, 3, *size_of(off)) * off.clamp(-3 * SAME_COLOUR, 3 * SAME_COLOUR)).sum(1)

    def mixed_with(self, other: "Painted", share: float) -> "Painted":
        """As in a dissolve."""

        def mix(ours: Tensor, theirs: Tensor | None) -> Tensor:
            return ours if theirs is None else ours.lerp(resample(theirs, size_of(ours)), share)

        marks, theirs = self.marks, other.marks
        return replace(
            self,
            small=mix(self.small[:, :3], other.small[:, :3]),
            styled=mix(self.styled, other.styled),
            cover=mix(self.cover, other.cover),
            mask=other.mask if self.mask is None else mix(self.mask, other.mask),
            marks=marks and theirs and replace(marks, picture=mix(marks.picture, theirs.picture)),
            inside=self.inside if self.inside == other.inside else None,
        )

    def held_to(self, earlier: "Painted", flow: Tensor) -> "Painted":
        """With the change that each point had before, as far as it is still the same point."""
        now, size = self.small[:, :3], size_of(self.small)
        half, reach = scaled(size, 0.5), round(CALM * size[0] / self.cover.shape[2] / 2)
        before, held = (resample(x, size) for x in (earlier.small[:, :3], earlier.change))
        colours, fresh, followed, carried = (
            resample(x, half) for x in (now, self.change, moved(before, flow), moved(held, flow))
        )
        carried, held = carried + self.adapted(colours - followed), held + self.adapted(now - before)
        # Where it moves, only a slight and broad difference is made up for: the flow is not exact.
        same = (
            _alike(colours, followed, SAME_COLOUR)
            * _alike(fresh, carried, MISREAD)
            * resample(was_in_frame(flow), half)
        )
        sums = box(torch.cat([(carried - fresh) * same, same], dim=1), reach)
        change = self.change + resample(sums[:, :3] / (sums[:, 3:] + 0.05), size)
        unmoved = _alike(colours, resample(before, half), UNMOVED)
        still = (1 - 4 * box(1 - unmoved, reach)).clamp(min=0) * unmoved
        if earlier.own_change is not None:
            agreed = _alike(fresh, resample(earlier.own_change, half), MISREAD / 2)
            still *= 1 - agreed * (1 - _alike(fresh, resample(held, half), MISREAD))
        mask = self.mask
        if self.mask_moves and mask is not None and earlier.mask is not None:
            mask = mask.lerp(earlier.mask, resample(still, size_of(mask)).to(mask))
        styled = (now + change.lerp(held, resample(still, size))).clamp(0, 1)
        return replace(self, styled=styled, mask=mask, own_change=self.change)


def between(small: Tensor, anchors: Sequence[tuple[Painted, Tensor, float]]) -> Painted:
    """For a frame, from anchors with the flow to each and its nearness in time. Each serves where it shows the same."""
    now, size, first = small[:, :3], size_of(small), anchors[0][0]
    half, changes, weights = scaled(size, 0.5), [], []
    for anchor, flow, nearness in anchors:
        before, change = moved(torch.cat([anchor.small[:, :3], anchor.change], dim=1), flow, size).chunk(2, dim=1)
        changes.append(change + anchor.adapted(off := now - before, flow))
        error = box(resample(off.square().mean(1, keepdim=True), half), 1) / UNMOVED**2
        weights.append(nearness * (resample(was_in_frame(flow), half) + 1e-3) / (1 + error) ** 2)
    shares = (weights := torch.cat(weights)) / weights.sum(0)

    def mixed(values: Sequence[Tensor]) -> Tensor:
        return (torch.cat(list(values)) * resample(shares, size_of(values[0])).to(values[0])).sum(0, keepdim=True)

    def followed(of: Callable[[Painted], Tensor], mode: str = "bilinear") -> Tensor:
        return mixed([moved(of(one), flow.to(of(one)), size_of(of(first)), mode) for one, flow, _ in anchors])

    mask = followed(lambda one: one.mask) if first.mask_moves else first.mask  # pyright: ignore[reportArgumentType]
    marks = first.marks and Marks(
        followed(lambda one: one.marks.picture, "bicubic").clamp_(0, 1),  # pyright: ignore[reportOptionalMemberAccess]
        followed(lambda one: one.marks.crisp),  # pyright: ignore[reportArgumentType, reportOptionalMemberAccess]
    )
    styled = (now + mixed(changes)).clamp_(0, 1)
    return replace(first, small=small, styled=styled, cover=followed(lambda one: one.cover), mask=mask, marks=marks)


def _alike(first: Tensor, second: Tensor, tolerance: float) -> Tensor:
    return torch.exp(-((box((first - second).square().mean(1, keepdim=True), 1) / tolerance**2) ** 2))
