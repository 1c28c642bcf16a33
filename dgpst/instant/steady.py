"""Steady mode: styles the frames of a video without flicker, through fades and across cuts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..imaging.guided import LocalMap
from ..imaging.images import hide, resample, scaled, size_of
from ..imaging.marks import Marks
from ..imaging.smoothing import box
from ..settings import INSTANT_FIT
from .medium.clip import Shot
from .motion import flow_between, moved

Repaint = Callable[[Tensor], Marks]
Style = Callable[[int, Tensor], tuple[Tensor, Tensor, Repaint | None]]
"""Given a frame's index and pixels: its small copy, that copy styled, and what gives a styled copy its marks."""
Styled = tuple[Tensor, Tensor, Marks | None]

THUMBNAIL = 96
BLANK = 0.004
"""A frame with less contrast than this shows nothing: it is the end of a fade."""
CUT = 0.85
"""Frames that correlate less than this, after following the motion, are in different shots."""
FADE = 0.01
"""A smaller change of contrast from one frame to the next is taken for noise."""
MEMORY = 0.92
SAME_COLOUR = 0.05


@dataclass
class _Frame:
    """A frame is `gain` times its unfaded self, plus `lift`."""

    flow: Tensor | None
    """To the frame before; None at the start of a shot."""
    gain: float = 1.0
    lift: float = 0.0


def one_by_one(frames: Sequence[Tensor], style: Style) -> Iterator[Styled]:
    for small, styled, repaint in map(style, range(len(frames)), frames):
        yield small, styled, repaint and repaint(styled)


def steadied(frames: Sequence[Tensor], style: Style) -> Iterator[Styled]:
    """Each point's change is mostly the change that it had a frame ago. Fades are undone, then put back."""
    earlier: tuple[Tensor, Tensor] | None = None
    shot = Shot()
    for index, (frame, seen) in enumerate(zip(frames, _survey(frames), strict=True)):
        if seen.gain == 0:
            blank = _thumbnail(frame)
            yield blank, blank, None
            continue
        unfaded = frame.clone()
        unfaded[:, :3].sub_(seen.lift).div_(seen.gain).clamp_(0, 1)
        small, styled, repaint = style(index, unfaded)
        colours = small[:, :3]
        change = styled - colours
        if seen.flow is not None and earlier is not None:
            change += _remembered(colours, change, earlier, seen.flow.to(small))
        earlier, shot, marks = (colours, change), Shot() if seen.flow is None else shot, None
        if repaint:
            marks = shot(styled := (colours + change).clamp(0, 1), repaint(styled))
            marks = replace(marks, picture=marks.picture * seen.gain + seen.lift)
        faded = torch.cat([colours * seen.gain + seen.lift, small[:, 3:]], dim=1)
        yield faded, (faded[:, :3] + seen.gain * change).clamp(0, 1), marks


def _remembered(colours: Tensor, change: Tensor, earlier: tuple[Tensor, Tensor], flow: Tensor) -> Tensor:
    """The way back to the change that each point had. Moving that blurs it, so only its local colour map counts."""
    half = scaled(size_of(colours), 0.5)
    before, remembered = (resample(moved(resample(x, size_of(colours)), flow), half) for x in earlier)
    now = resample(colours, half)
    differs = box((now - before).square().mean(1, keepdim=True), 1)
    back = (remembered - resample(change, half)) * MEMORY * torch.exp(-((differs / SAME_COLOUR**2) ** 2))
    LocalMap.fit(now, back, 1, INSTANT_FIT.edge).draw(colours, result := torch.empty_like(change))
    return result


def _thumbnail(frame: Tensor) -> Tensor:
    return resample(hide(frame), scaled(size_of(frame), min(1, THUMBNAIL / min(size_of(frame)))))[:, :3]


def _survey(frames: Sequence[Tensor]) -> list[_Frame]:
    """The motion and the fade of each frame. In each shot, the frame of most contrast counts as unfaded."""
    shots: list[list[_Frame]] = []
    earlier: Tensor | None = None
    for frame in frames:
        grey = _thumbnail(frame).mean(1, keepdim=True)
        if grey.std(correction=0) < BLANK:
            shots.append([_Frame(None, gain=0.0)])
            earlier = None
            continue
        following = None if earlier is None else _following(shots[-1][-1], grey, earlier)
        if following is None:
            shots.append([])
        shots[-1].append(following or _Frame(None))
        earlier = grey
    for shot in shots:
        fullest = max(shot, key=lambda frame: frame.gain)
        gain, lift = fullest.gain or 1.0, fullest.lift
        for frame in shot:
            frame.gain /= gain
            frame.lift -= frame.gain * lift
    return [frame for shot in shots for frame in shot]


def _following(last: _Frame, grey: Tensor, earlier: Tensor) -> _Frame | None:
    """The frame that follows `last` in its shot, or None after a cut."""
    flow = flow_between(*((x - x.mean()) / x.std() for x in (grey, earlier)))
    # Blurring both hides the softening that moving one of them brings.
    now, before = (box(x, 2).flatten() for x in (grey, moved(earlier, flow)))
    if torch.corrcoef(torch.stack([now, before]))[0, 1] < CUT:
        return None
    gain = float(now.std() / before.std())
    if abs(gain - 1) < FADE:
        return _Frame(flow, last.gain, last.lift)
    return _Frame(flow, last.gain * gain, last.lift * gain + float(now.mean() - gain * before.mean()))
