"""Follows each point from one frame to the next."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ...imaging.images import Size, resample, scaled, size_of
from ...imaging.smoothing import box
from ...imaging.tensors import constant

COARSEST = 16
ROUNDS = 3
RADIUS = 4


def moved(values: Tensor, flow: Tensor, size: Size | None = None, mode: str = "bilinear") -> Tensor:
    """`values` read where `flow` points. Flow is (x, y) in halves of the frame, so it suits any size."""
    grid = _pointed_at(resample(flow, size or size_of(values)))
    # A Mac cannot pad with the border.
    for axis, side in zip(grid.unbind(1), size_of(values)[::-1], strict=True):
        axis.clamp_(1 / side - 1, 1 - 1 / side)
    return F.grid_sample(values, grid.movedim(1, -1), mode, align_corners=False)


def was_in_frame(flow: Tensor) -> Tensor:
    return (_pointed_at(flow).abs_().amax(1, keepdim=True) < 1).to(flow)


def _pointed_at(flow: Tensor) -> Tensor:
    return flow + _unmoved(size_of(flow), flow.device)


@lru_cache(maxsize=16)
def _unmoved(size: Size, device: torch.device) -> Tensor:
    down, across = ((torch.arange(side, device=device) * 2 + 1) / side - 1 for side in size)
    return torch.stack(torch.meshgrid(across, down, indexing="xy"))


def tracked(frame: Tensor, earlier: Tensor, guess: Tensor | None) -> Tensor:
    """Where each point of a frame was in an earlier one, whatever their exposures.

    `guess` is a neighbour's flow. It is only a start, so errors do not add up.
    """
    frame, earlier = (_levelled(x.mean(1, keepdim=True)) for x in (frame, resample(earlier, size_of(frame))))

    def error(flow: Tensor) -> Tensor:
        return box((frame - moved(earlier, flow)).abs(), RADIUS // 2)

    none = frame.new_zeros(1, 2, *size_of(frame))
    starts = [none + _shift(frame, earlier), *([] if guess is None else [resample(guess, size_of(frame))])]
    start = min(starts, key=lambda flow: float(error(flow).mean()))
    step = flow_between(frame, moved(earlier, start))
    flow = step + moved(start, step)
    # What stands still beside something that moves is not dragged along.
    return flow * box((error(flow) < error(none)).to(flow), 1)


def _levelled(grey: Tensor) -> Tensor:
    """Without its exposure, and without what changes only slowly across it: a pan changes that of the whole frame."""
    grey = grey - box(grey, 2 * RADIUS)
    return grey / (box(grey.abs(), 2 * RADIUS) + grey.abs().mean() / 2 + 1e-4)


def _shift(frame: Tensor, earlier: Tensor) -> Tensor:
    """The whole frame's motion, which may be too far for a search: phase correlation."""
    size = torch.tensor(size_of(frame))
    cross = torch.fft.fft2(earlier[0, 0].cpu()) * torch.fft.fft2(frame[0, 0].cpu()).conj()
    peak = int(torch.fft.ifft2(cross / (cross.abs() + 1e-6).sqrt()).real.argmax())
    shift = (torch.tensor(divmod(peak, int(size[1]))) + size // 2) % size - size // 2
    return (2 * shift / size).flip(0).view(1, 2, 1, 1).to(frame)


def flow_between(frame: Tensor, earlier: Tensor) -> Tensor:
    """Where each point of a grey frame was in an earlier one: Lucas-Kanade, coarse to fine."""
    height, width = size = size_of(frame)
    if min(size) < 2 * COARSEST:
        flow = frame.new_zeros(1, 2, *size)
    else:
        flow = resample(flow_between(*(resample(x, scaled(size, 0.5)) for x in (frame, earlier))), size)
    if min(size) < 2:
        return flow
    dy, dx = torch.gradient(frame, dim=(2, 3))
    xx, xy, yy = box(torch.cat([dx * dx, dx * dy, dy * dy], dim=1), RADIUS).split(1, dim=1)
    xx, yy = xx + 1e-3, yy + 1e-3
    for _ in range(ROUNDS):
        error = frame - moved(earlier, flow)
        x, y = box(torch.cat([dx * error, dy * error], dim=1), RADIUS).split(1, dim=1)
        step = torch.cat([yy * x - xy * y, xx * y - xy * x], dim=1) / (xx * yy - xy * xy)
        flow = box(flow + step.clamp(-1, 1) * constant((2 / width, 2 / height), frame).view(2, 1, 1), RADIUS // 2)
    return flow
