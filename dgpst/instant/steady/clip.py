"""Paints a few frames of each shot in full, and those between from them.

Fades and flashes are undone first and put back last, so they pass through.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import torch
from torch import Tensor

from ...imaging.bars import inside_bars
from ...imaging.finish import shrunken
from ...imaging.images import at_most, resample, size_of
from ...imaging.marks import Marks
from ...imaging.smoothing import box
from ...settings import Progress
from ..painted import Painted
from ..solve import Memory
from .anchor import SAME_COLOUR, Span, held_to, within_range
from .marks import CarriedMarks
from .motion import moved, tracked, was_in_frame
from .shots import Exposure, Footage, Frame, Shot, surveyed

Paint = Callable[[int, Tensor, Memory], Painted]

LONGEST_GAP = 24
"""In frames."""
MOST_NEW, MOST_STALE = 0.08, 0.04
"""The share of a frame that may have come into it since the last anchor; and of its figure, that cannot be followed."""
LEAST_FIGURE_AREA = 0.02
FURTHEST = 0.3
"""How far the figure may move from the last anchor, in sides of a square of its area."""
HARDLY = 0.05
"""Of those limits. With less change, the last anchor goes on serving."""
FOLLOWED = 128
"""The short side that motion is found at."""
CLEAR_ENOUGH = 0.3, 1.3
"""The gains between which a frame is seen as well as its shot's key."""
TITLE, PLAIN = 0.7, 0.08
"""A frame without a face is a title if this share of it is so near to black, or to white."""


def steadied(
    footage: Footage, paint: Paint, progress: Progress | None, each: bool = False
) -> Iterator[tuple[Tensor, Painted]]:
    """Every frame's pixels, and how they change. With `each`, all are painted in full."""
    done = total = 0

    def tick() -> None:
        """Cancel is noticed here."""
        if progress:
            progress(done, max(1, total))

    shots = surveyed(footage, tick, dissolves=not each)
    total, frames, ahead, passed = sum(len(shot.exposures) for shot in shots), footage(), None, 0
    melting: list[tuple[Frame, float]] = []
    last = None
    for shot in shots:
        first, key, own = done + len(melting), None, islice(frames, len(shot.exposures))
        if shot.shares:
            melting = list(zip(own, shot.shares, strict=True))
            continue
        if shot.key:
            ahead = ahead or footage()
            for key in islice(ahead, first + shot.key + 1 - passed):  # noqa: B007
                tick()
            passed = first + shot.key + 1
        for frame, painted in _Styler(shot, first, paint, tick, each).frames(own, key):
            melted = (_melted(read, (last or painted).mixed_with(painted, share)) for read, share in melting)
            for found in chain(melted, [(frame, painted)]):
                yield found
                done += 1
                tick()
            last, melting = painted, []


def _melted(read: Frame, mix: Painted) -> tuple[Tensor, Painted]:
    small = shrunken(frame := read(None), size_of(mix.small)).to(mix.small)
    now, then = (at_most(x[:, :3], FOLLOWED).cpu() for x in (small, mix.small))
    return frame, Span(mix).painted(small, [tracked(now, then, None)], [1.0])


@dataclass(frozen=True)
class _Waiting:
    read: Frame
    exposure: Exposure
    followed: Tensor
    flow: Tensor
    """To the anchor before it."""


class _Styler:
    """Of one shot."""

    def __init__(self, shot: Shot, first: int, paint: Paint, tick: Callable[[], None], each: bool) -> None:
        self._shot, self._first, self._paint, self._tick, self._each = shot, first, paint, tick, each
        self._memory, self._marks = Memory(), CarriedMarks()
        self._inside: tuple[slice, slice] | None = None

    def frames(self, frames: Iterator[Frame], key: Frame | None) -> Iterator[tuple[Tensor, Painted]]:
        """`key` is the frame that decides the look, unless that is the first."""
        exposures, waiting, flow = self._shot.exposures, [], None
        last = seen = None
        if key:
            last, seen = self._anchor(self._shot.key or 0, key(None)), _followed(key, Exposure())
        for number, (read, exposure) in enumerate(zip(frames, exposures, strict=True)):
            self._tick()
            if self._shot.key is None:
                yield _untouched(read(None))
                continue
            now = _followed(read, exposure)
            if last is None or seen is None:
                last, seen = self._anchor(number, frame := read(None)), now
                yield self._faded(frame, last, exposure)
                continue
            flow = tracked(now, seen, flow)
            # Even gaps, so that a shot's last frame is no anchor right after another.
            left = len(exposures) - number + len(waiting)
            is_due = len(waiting) + 1 >= left / math.ceil(left / LONGEST_GAP)
            changed = _changed(now, seen, last.cover, flow) if _is_clear(exposure) else 0.0
            if (self._each and exposure.gain) or changed > (HARDLY if is_due else 1):
                following = self._anchor(number, exposure.undone(frame := read(None)), last, flow)
                yield from self._between(waiting, last, following, now)
                yield self._faded(frame, following, exposure)
                last, seen, waiting, flow = following, now, [], None
                continue
            waiting.append(_Waiting(read, exposure, now, flow))
            if is_due:
                yield from self._between(waiting, last)
                waiting = []

    def _anchor(self, number: int, frame: Tensor, last: Painted | None = None, flow: Tensor | None = None) -> Painted:
        self._inside = self._inside or inside_bars(frame)
        painted = self._paint(self._first + number, frame, self._memory)
        if not painted.has_face and not self._memory.had_face and _is_title(painted.small):
            self._memory = Memory()
            marks = painted.repaint and Marks(painted.small[:, :3], torch.ones_like(painted.cover))
            return replace(painted, change=torch.zeros_like(painted.change), marks=marks)
        styled = painted.small[:, :3] + painted.change
        marks = painted.repaint and self._marks(painted.small, styled, painted.repaint())
        if last and flow is not None and last.change.any():
            painted = held_to(painted, last, flow.to(painted.small))
        return replace(painted, marks=marks, repaint=None, cover=painted.cover.cpu(), known_slopes=painted.slopes())

    def _between(
        self, waiting: list[_Waiting], last: Painted, following: Painted | None = None, seen: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Painted]]:
        if not waiting:
            return
        span, backwards = Span(last, *filter(None, [following])), []
        for one in reversed(waiting):
            if seen is None:
                break
            self._tick()
            backwards.insert(0, tracked(one.followed, seen, backwards[0] if backwards else None))
        for number, one in enumerate(waiting):
            frame, later = one.read(None), (number + 1) / (len(waiting) + 1)
            small = shrunken(frame, span.size).to(last.small).contiguous()
            flows = [one.flow, *backwards[number : number + 1]]
            painted = span.painted(one.exposure.undone(small), flows, (1 - later, later))
            yield self._faded(frame, painted, one.exposure, small)

    def _faded(
        self, frame: Tensor, painted: Painted, exposure: Exposure, small: Tensor | None = None
    ) -> tuple[Tensor, Painted]:
        if exposure != Exposure():
            small = shrunken(frame, size_of(painted.small)).to(painted.small) if small is None else small
            change, marks = within_range(exposure.gain * painted.change, small[:, :3]), painted.marks
            # What does not fade with the rest, such as a watermark, stays.
            rest = small[:, :3] - exposure.gain * painted.small[:, :3]
            marks = marks and replace(
                marks, picture=exposure.gain * marks.picture + resample(rest, size_of(marks.picture))
            )
            slopes = painted.known_slopes if _is_clear(exposure) else None
            painted = replace(painted, small=small, change=change, marks=marks, known_slopes=slopes)
        return frame, replace(painted, inside=self._inside)


def _is_clear(exposure: Exposure) -> bool:
    return CLEAR_ENOUGH[0] < exposure.gain < CLEAR_ENOUGH[1] and abs(exposure.lift) < CLEAR_ENOUGH[0]


def _followed(read: Frame, exposure: Exposure) -> Tensor:
    return exposure.undone(read(FOLLOWED)[:, :3]).cpu()


def _changed(now: Tensor, then: Tensor, cover: Tensor, flow: Tensor) -> float:
    """Since the last anchor. At 1, it no longer serves."""
    inside, figure = was_in_frame(flow), moved(cover.cpu(), flow, size_of(now))
    area = float(figure.mean()) + LEAST_FIGURE_AREA
    stale = inside * (box((now - moved(then, flow)).square().mean(1, keepdim=True), 1) > (SAME_COLOUR * 0.6) ** 2)
    sides = flow.new_tensor(size_of(now)[::-1]).view(2, 1, 1)
    way = torch.hypot(*(flow * sides / 2)[0]) * figure / (area * sides.prod()) ** 0.5
    return float(max((1 - inside.mean()) / MOST_NEW, stale.mean() / MOST_STALE / area, way.max() / FURTHEST))


def _is_title(small: Tensor) -> bool:
    grey = small[:, :3].mean(1)
    return max(float(near.float().mean()) for near in (grey < PLAIN, grey > 1 - PLAIN)) > TITLE


def _untouched(frame: Tensor) -> tuple[Tensor, Painted]:
    small = at_most(frame, 8)
    return frame, Painted(
        small, torch.zeros_like(small[:, :3]), torch.zeros_like(small[:, :1]), None, False, False, None
    )
