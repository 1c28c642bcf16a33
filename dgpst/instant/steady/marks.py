"""In a clip, marks move with what they lie on. New ones are laid where something new shows, or old ones are bent."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...imaging.images import at_most, resample, size_of
from ...imaging.marks import Marks
from ...imaging.smoothing import blurred, box
from .motion import moved, tracked, was_in_frame

TRACKED = 256
"""The short side that motion is found at."""
ANOTHER_THING = 0.06
"""In RGB: what differs by this much from an earlier frame, beyond a broad change of light."""
WORN_OUT = 0.7
"""Moving marks from frame to frame blurs them, so they come from one early frame while this share of it fits."""
BENT = 0.3
"""How far marks may be stretched or sheared, in all."""


@dataclass(frozen=True)
class _Earlier:
    seen: Tensor
    """The frame's channels, then its styled copy's."""
    picture: Tensor
    strain: Tensor
    """Of its marks, since they were laid."""
    flow: Tensor
    """To it, from the latest frame."""


class CarriedMarks:
    """Call it with each frame, its styled copy and new marks in turn."""

    def __init__(self) -> None:
        self._earlier: list[_Earlier] = []

    def __call__(self, frame: Tensor, styled: Tensor, marks: Marks) -> Marks:
        # Motion is found on the frame itself: styled after a sketch, it is nearly blank.
        seen, picture = at_most(torch.cat([frame[:, :3], styled], dim=1), TRACKED), marks.picture
        size, key, strain = size_of(picture), None, torch.zeros_like(seen[:, :1])
        for earlier in self._earlier:
            # Bicubic keeps marks sharp, but rings if it is repeated from frame to frame.
            mode = "bicubic" if earlier is self._earlier[-1] else "bilinear"
            flow = tracked(seen[:, :3], earlier.seen[:, :3], earlier.flow)
            change, bent = seen - moved(earlier.seen, flow), moved(earlier.strain, flow) + _strain(flow)
            broad = blurred(change, 8).clamp(-ANOTHER_THING, ANOTHER_THING)
            off = box((change - broad).square().amax(1, keepdim=True), 1) / ANOTHER_THING**2
            fits = torch.exp(-(off**2) - (bent / BENT) ** 4) * was_in_frame(flow)
            carried = moved(earlier.picture, flow, size, mode) + resample(broad[:, 3:], size)
            picture, strain = picture.lerp(carried.clamp_(0, 1), resample(fits, size)), strain.lerp(bent, fits)
            key = replace(earlier, flow=flow) if fits.mean() > WORN_OUT else None
        latest = _Earlier(seen, picture, strain, torch.zeros_like(seen[:, :2]))
        self._earlier = [latest, key] if key else [latest]
        return replace(marks, picture=picture)


def _strain(flow: Tensor) -> Tensor:
    """How far it is from a shift and a turn."""
    pixels = F.pad(flow * flow.new_tensor(size_of(flow)[::-1]).view(2, 1, 1) / 2, (0, 1, 0, 1), "replicate")
    (a, c), (b, d) = (box(x, 2)[0] for x in (pixels.diff(dim=3)[:, :, :-1], pixels.diff(dim=2)[..., :-1]))
    scale, shear = torch.hypot(2 + a + d, c - b) / 2, torch.hypot(a - d, b + c) / 2
    return ((scale - 1).abs() + shear)[None, None]
