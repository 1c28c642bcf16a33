"""Divides a clip into shots, and measures how each frame is faded, flashed or exposed within its own."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from ...imaging.images import at_most, hide
from ...imaging.smoothing import box
from .dissolves import with_shares
from .motion import moved, tracked, was_in_frame

Frame = Callable[[int | None], Tensor]
"""Gives its pixels: whole, or quickly with at most this short side."""
Footage = Callable[[], Iterator[Frame]]
"""Plays a clip from its start."""

THUMBNAIL = 64
BLANK = 0.004
"""A frame with less contrast than this shows nothing to follow."""
NOISE, LOOSE = 0.012, 0.3
"""A pixel fits an earlier frame if it is off by less than the first, plus this share of the frame's contrast."""
SAME_SHOT = 0.55
"""The share of a frame that fits, where flat areas count little."""
LONGEST_FLASH = 4
"""In frames. If the shot is back by then, there was no cut."""
SURE, OVERLAP = 0.9, 0.85
"""The earlier frame is kept while so much fits it, and so much was in it. Measuring from frame to frame would drift."""
STEADY_LIGHT = 0.02
"""A smaller change of gain is taken for noise."""


@dataclass(frozen=True, slots=True)
class Exposure:
    """A frame is `gain` times its shot at full strength, plus `lift`."""

    gain: float = 1.0
    lift: float = 0.0

    def after(self, first: "Exposure") -> "Exposure":
        return Exposure(self.gain * first.gain, self.gain * first.lift + self.lift)

    def undone(self, image: Tensor) -> Tensor:
        if self == Exposure():
            return image
        return torch.cat([((image[:, :3] - self.lift) / max(self.gain, 1e-3)).clamp_(0, 1), image[:, 3:]], dim=1)


UNSEEN = Exposure(0.0)


@dataclass
class Shot:
    exposures: list[Exposure] = field(default_factory=list)
    key: int | None = None
    """The first of its frames at full strength, which decides the look. None if it shows nothing."""
    shares: tuple[float, ...] = ()
    """If it is a dissolve: how much of each frame is the next shot."""


def footage_of(frames: Sequence[Tensor]) -> Footage:
    def read(frame: Tensor, short: int | None) -> Tensor:
        return frame if short is None else at_most(hide(frame), short)

    return lambda: (partial(read, frame) for frame in frames)


def surveyed(footage: Footage, tick: Callable[[], None], dissolves: bool) -> list[Shot]:
    def thumbnails() -> Iterator[Tensor]:
        for read in footage():
            tick()
            yield read(THUMBNAIL)[:, :3].mean(1, keepdim=True).cpu()

    def differ(first: Tensor, second: Tensor) -> bool:
        shows = min(float(x.std(correction=0)) for x in (first, second)) > 4 * BLANK
        return dissolves and shows and _Base(first).exposure_of(second) is None

    shots = []
    for melts, group in groupby(with_shares(thumbnails(), differ), lambda one: one[1] is not None):
        if melts:
            shares = tuple(share or 0.0 for _, share in group)
            shots.append(Shot([Exposure()] * len(shares), shares=shares))
        else:
            shots += _at_cuts((grey for grey, _ in group), tick)
    return shots


def _at_cuts(thumbnails: Iterator[Tensor], tick: Callable[[], None]) -> list[Shot]:
    shots = [Shot()]
    waiting: deque[Tensor] = deque()
    missed: list[Tensor] = []
    base: _Base | None = None
    while (grey := waiting.popleft() if waiting else next(thumbnails, None)) is not None or missed:
        tick()
        if grey is not None and base is None:
            base = _Base(grey) if grey.std(correction=0) > BLANK else None
            shots[-1].exposures.append(Exposure() if base else UNSEEN)
        elif grey is not None and base and (exposure := base.exposure_of(grey)):
            shots[-1].exposures += [UNSEEN] * len(missed) + [exposure]
            missed = []
        elif grey is not None and len(missed) < LONGEST_FLASH:
            missed.append(grey)
        else:
            waiting.extendleft(reversed([*missed, *([] if grey is None else [grey])]))
            base, missed = None, []
            shots.append(Shot())
    return [_at_full_strength(shot.exposures) for shot in shots]


class _Base:
    """The earlier frame that a shot's next ones are measured against."""

    def __init__(self, grey: Tensor) -> None:
        self._grey, self._exposure, self._flow = grey, Exposure(), None

    def exposure_of(self, grey: Tensor) -> Exposure | None:
        """None if it is of another shot."""
        flow = tracked(grey, self._grey, self._flow)
        # Blurring both hides the softening that moving one of them brings.
        inside = was_in_frame(flow) > 0
        now, then = (box(x, 1)[inside] for x in (grey, moved(self._grey, flow)))
        if len(now) < inside.numel() / 4:
            return None
        found, fits = _fitted(now, then)
        if fits < SAME_SHOT:
            return None
        if abs(found.gain - 1) < STEADY_LIGHT and abs(found.lift) < STEADY_LIGHT / 2:
            found = Exposure()
        self._flow, exposure = flow, found.after(self._exposure)
        is_stale = fits < SURE or inside.float().mean() < OVERLAP
        # A dim or flashed frame would be a poor base, and the end of a dissolve is of another shot.
        if (is_stale and 0.8 < found.gain < 1.25) or (found.gain > 2 and fits > SURE):
            self._grey, self._exposure, self._flow = grey, exposure, None
        return exposure


def _fitted(now: Tensor, then: Tensor) -> tuple[Exposure, float]:
    """And how much of it fits. What moves, and a watermark, are outvoted."""
    ends = now.new_tensor([0.1, 0.5, 0.9])
    (low, middle, high), (was_low, was_middle, was_high) = now.quantile(ends), then.quantile(ends)
    gain = (high - low + 1e-3) / (was_high - was_low + 1e-3)
    lift, tolerance = middle - gain * was_middle, NOISE + LOOSE * (now - middle).abs().mean()
    for _ in range(8):
        weights = 1 / (1 + ((now - gain * then - lift) / (tolerance / 2)) ** 2) ** 2
        ours, theirs = ((x * weights).sum() / weights.sum() for x in (now, then))
        gain = (weights * (now - ours).abs()).sum() / (weights * (then - theirs).abs()).sum().clamp(min=1e-6)
        lift = ours - gain * theirs
    telling = (now - middle).abs().maximum(gain * (then - was_middle).abs()) + 2 * NOISE
    fits = (telling * ((now - gain * then - lift).abs() < tolerance)).sum() / telling.sum()
    return Exposure(float(gain), float(lift)), float(fits)


def _at_full_strength(exposures: list[Exposure]) -> Shot:
    """That is the most contrast of any frame but a flash, which stands out of steady light."""
    gains = torch.tensor([one.gain for one in exposures])
    if not gains.any():
        return Shot(exposures)
    around = F.pad(gains[None], (LONGEST_FLASH,) * 2, "replicate")[0].unfold(0, 2 * LONGEST_FLASH + 1, 1)
    usual = around.median(1).values
    is_level = ((around - usual[:, None]).abs() < 3 * STEADY_LIGHT * usual[:, None]).sum(1) > LONGEST_FLASH
    lasting = gains * ~(is_level & (gains > (1 + 3 * STEADY_LIGHT) * usual))
    key = int((lasting >= (1 - STEADY_LIGHT) * lasting.max()).float().argmax())
    back = Exposure(1 / exposures[key].gain, -exposures[key].lift / exposures[key].gain)
    return Shot([Exposure() if one == exposures[key] else one.after(back) for one in exposures], key)
