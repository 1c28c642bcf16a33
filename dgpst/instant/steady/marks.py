"""In a clip, marks move with what they lie on. New ones are laid only where something new shows."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...imaging.images import resample, scaled, size_of
from ...imaging.marks import Marks
from ...imaging.smoothing import blurred, box
from .motion import moved, tracked, was_in_frame

TRACKED = 256
"""The short side that motion is found at."""
ANOTHER_THING = 0.06
"""In RGB: what differs by this much from an earlier frame, beyond a broad change of light."""
WORN_OUT = 0.7
"""Moving marks from frame to frame blurs them, so they come from one early frame while this share of it fits."""


@dataclass(frozen=True)
class _Earlier:
    styled: Tensor
    picture: Tensor
    flow: Tensor
    """To it, from the latest frame."""


class CarriedMarks:
    """Call it with each frame's styled copy and new marks in turn."""

    def __init__(self) -> None:
        self._earlier: list[_Earlier] = []

    def __call__(self, styled: Tensor, marks: Marks) -> Marks:
        styled, picture = (
            resample(styled, scaled(size_of(styled), min(1, TRACKED / min(size_of(styled))))),
            marks.picture,
        )
        size, key = size_of(picture), None
        for earlier in self._earlier:
            # Bicubic keeps marks sharp, but rings if it is repeated from frame to frame.
            mode, earlier = "bicubic" if earlier is self._earlier[-1] else "bilinear", _tracked(earlier, styled)
            change = styled - moved(earlier.styled, earlier.flow, size_of(styled))
            broad = blurred(change, 8).clamp(-ANOTHER_THING, ANOTHER_THING)
            fits = torch.exp(-((box((change - broad).square().mean(1, keepdim=True), 1) / ANOTHER_THING**2) ** 2))
            fits *= was_in_frame(earlier.flow)
            carried = moved(earlier.picture, earlier.flow, size, mode) + resample(broad, size)
            picture = picture.lerp(carried.clamp_(0, 1), resample(fits, size))
            key = earlier if fits.mean() > WORN_OUT else None
        latest = _Earlier(styled, picture, torch.zeros_like(styled[:, :2]))
        self._earlier = [latest, key] if key else [latest]
        return replace(marks, picture=picture)


def _tracked(earlier: _Earlier, styled: Tensor) -> _Earlier:
    return replace(earlier, flow=tracked(styled, earlier.styled, earlier.flow))
