"""How the change of a frame that was painted in full, an anchor, reaches the frames around it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...imaging.images import resample, scaled, size_of
from ...imaging.marks import Marks
from ...imaging.smoothing import box
from ..painted import Painted, along_slopes
from .motion import moved, was_in_frame

UNMOVED, SAME_COLOUR = 0.015, 0.05
"""In RGB: what differs by less is the same pixel as before; and the same thing, after following it."""
CALM = 5
"""In pixels of the regions. So near to anything that moves, a pixel that looks the same may be of another thing."""
MISREAD = 0.08
"""In RGB. A change that is off by more was misread, and is not held once two anchors agree on another."""


def held_to(painted: Painted, earlier: Painted, flow: Tensor) -> Painted:
    """With the change that each point had before, as far as it is still the same point."""
    now, size, slopes = painted.small[:, :3], size_of(painted.small), painted.slopes()
    half, reach = scaled(size, 0.5), round(CALM * size[0] / painted.cover.shape[2] / 2)
    before, held = (resample(x, size) for x in (earlier.small[:, :3], earlier.change))
    colours, fresh = (resample(x, half) for x in (now, painted.change))
    followed, carried = resample(moved(torch.cat([before, held], dim=1), flow), half).chunk(2, dim=1)
    carried, held = _adapted(carried, slopes, colours - followed), _adapted(held, slopes, now - before)
    # Where it moves, only a slight and broad difference is made up for: the flow is not exact.
    same = _alike(colours, followed, SAME_COLOUR) * _alike(fresh, carried, MISREAD) * resample(was_in_frame(flow), half)
    sums = box(torch.cat([(carried - fresh) * same, same], dim=1), reach)
    change = painted.change + resample(sums[:, :3] / (sums[:, 3:] + 0.05), size)
    unmoved = _alike(colours, resample(before, half), UNMOVED)
    still = (1 - 4 * box(1 - unmoved, reach)).clamp(min=0) * unmoved
    if earlier.own_change is not None:
        agreed = _alike(fresh, resample(earlier.own_change, half), MISREAD / 2)
        still *= 1 - agreed * (1 - _alike(fresh, resample(held, half), MISREAD))
    mask = painted.mask
    if painted.mask_moves and mask is not None and earlier.mask is not None:
        mask = mask.lerp(earlier.mask, resample(still, size_of(mask)).to(mask))
    change = within_range(change.lerp_(held, resample(still, size)), now)
    return replace(painted, change=change, mask=mask, own_change=painted.change)


class Span:
    """One anchor, or two, ready for the frames that they serve."""

    def __init__(self, *anchors: Painted) -> None:
        self._anchors, self.size = anchors, size_of(anchors[0].small)
        pictures = (torch.cat([one.small[:, :3], one.change], dim=1).contiguous() for one in anchors)
        self._pictures = torch.cat([resample(one, self.size) for one in pictures])
        self._slopes = torch.cat([resample(one.slopes(), scaled(self.size, 0.5)) for one in anchors])

    def painted(self, small: Tensor, flows: Sequence[Tensor], nearness: Sequence[float]) -> Painted:
        """From the flow to each anchor and its nearness in time. Each serves where it shows the same."""
        now, first, flow, half = small[:, :3], self._anchors[0], torch.cat(list(flows)).to(small), size_of(self._slopes)
        pictures, share = moved(self._pictures, flow), None
        if len(self._anchors) > 1:
            error = box(resample((now - pictures[:, :3]).square_().mean(1, keepdim=True), half), 1) / UNMOVED**2
            weights = (resample(was_in_frame(flow), half) + 1e-3) / (1 + error) ** 2
            earlier, later = (weight * near for weight, near in zip(weights.split(1), nearness, strict=True))
            share = later / (earlier + later)

        def mixed(values: Tensor) -> Tensor:
            return values if share is None else values[:1].lerp(values[1:], resample(share, size_of(values)).to(values))

        def followed(of: Callable[[Painted], Tensor], mode: str = "bilinear") -> Tensor:
            each = zip(map(of, self._anchors), flow.split(1), strict=True)
            return mixed(torch.cat([moved(values, way.to(values), size_of(of(first)), mode) for values, way in each]))

        mask = followed(lambda one: one.mask) if first.mask_moves else first.mask  # pyright: ignore[reportArgumentType]
        marks = first.marks and Marks(
            followed(lambda one: one.marks.picture, "bicubic").clamp_(0, 1),  # pyright: ignore[reportOptionalMemberAccess]
            followed(lambda one: one.marks.crisp),  # pyright: ignore[reportArgumentType, reportOptionalMemberAccess]
        )
        before, change = mixed(pictures).chunk(2, dim=1)
        slopes = resample(mixed(moved(self._slopes, flow)), self.size)
        change = within_range(_adapted(change, slopes, now - before), now)
        return replace(first, small=small, change=change, mask=mask, marks=marks, known_slopes=slopes)


def within_range(change: Tensor, colours: Tensor) -> Tensor:
    """In place."""
    return change.add_(colours).clamp_(0, 1).sub_(colours)


def _adapted(change: Tensor, slopes: Tensor, off: Tensor) -> Tensor:
    """To colours that are a little off. A grey look, for one, takes their tint away."""
    return along_slopes(change, resample(slopes, size_of(off)), off.clamp_(-3 * SAME_COLOUR, 3 * SAME_COLOUR))


def _alike(first: Tensor, second: Tensor, tolerance: float) -> Tensor:
    return torch.exp(-((box((first - second).square().mean(1, keepdim=True), 1) / tolerance**2) ** 2))
