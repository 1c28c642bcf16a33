"""Follows each point from one frame to the next."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import Size, resample, scaled, size_of
from ..imaging.smoothing import box

COARSEST = 16
ROUNDS = 3
RADIUS = 4


def moved(values: Tensor, flow: Tensor, size: Size | None = None, mode: str = "bilinear") -> Tensor:
    """`values` read where `flow` points. Flow is (x, y) in halves of the frame, so it suits any size."""
    limit = 1 - 1 / values.new_tensor(size_of(values)[::-1])
    grid = _pointed_at(resample(flow, size or size_of(values))).clamp(-limit, limit)
    return F.grid_sample(values, grid, mode, align_corners=False)


def was_in_frame(flow: Tensor) -> Tensor:
    return (_pointed_at(flow).abs().amax(-1) < 1)[:, None].to(flow)


def _pointed_at(flow: Tensor) -> Tensor:
    return F.affine_grid(torch.eye(2, 3).to(flow)[None], list(flow.shape), align_corners=False) + flow.movedim(1, -1)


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
        flow = box(flow + step.clamp(-1, 1) * frame.new_tensor([2 / width, 2 / height]).view(2, 1, 1), RADIUS // 2)
    return flow
