"""Ways to spread values over a picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .chains import chain_solver
from .images import Size, resample, size_of

PASSES = 2
_NARROW, _CACHED = 4, 1 << 17
"""Up to this radius, and from so many values on, a CPU adds shifted copies faster than it pools."""


def box(x: Tensor, radius: int) -> Tensor:
    """The mean over a square window, which shrinks at the borders."""
    if x.is_cpu and radius <= _NARROW and x.numel() > _CACHED:
        return _box_by_shifts(x, radius)
    for _ in range(2):
        (height, width), reach = size_of(x), min(radius, x.shape[2] - 1)
        # The pooling kernels vectorise over channels, so the columns stand in for those.
        lines = x.reshape(-1, height, 1, width).permute(0, 3, 1, 2)
        lines = F.avg_pool2d(lines, (2 * reach + 1, 1), 1, (reach, 0), count_include_pad=False)
        x = lines.reshape(*x.shape[:2], width, height).contiguous()
    return x


def _box_by_shifts(x: Tensor, radius: int) -> Tensor:
    counts = []
    for axis in (2, 3):
        sums, length = x.clone(memory_format=torch.contiguous_format), x.shape[axis]
        for shift in range(1, min(radius + 1, length)):
            early, late = ((axis, start, length - shift) for start in (0, shift))
            sums.narrow(*early).add_(x.narrow(*late))
            sums.narrow(*late).add_(x.narrow(*early))
        x, before = sums, torch.arange(length).clamp_(max=radius).to(x)
        counts.append(1 + before + before.flip(0))
    return x.div_(counts[0][:, None] * counts[1])


def blurred(x: Tensor, radius: int) -> Tensor:
    """Rounder than a box."""
    return box(box(x, radius), radius // 2) if radius > 1 else box(x, radius)


def fill(values: Tensor, weights: Tensor) -> Tensor:
    """Keep `values` where the weight is 1, and extend the nearest such values to where it is 0."""
    height, width = size_of(values)
    if height == width == 1:
        return values
    half = ((height + 1) // 2, (width + 1) // 2)
    mass = resample(weights, half)
    coarse = fill(resample(values * weights, half) / mass.clamp(min=1e-12), (mass * 4).clamp(max=1))
    return torch.lerp(resample(coarse, (height, width)), values, weights)


def nearest_mean(values: Tensor, weights: Tensor, grid: Size, radius: int) -> Tensor:
    """Everywhere on the grid, the mean of the nearest values that have weight."""
    mass = box(resample(weights, grid), radius)
    return fill(box(resample(values * weights, grid), radius) / mass.clamp(min=1e-6), mass)


class EdgeAware:
    """Weighted least squares on one picture, solved by rows and columns in turn (Min et al. 2014).

    Values spread about `reach` pixels across flat areas. A step of 1 in the guide cuts a link to 1/e.
    """

    def __init__(self, guide: Tensor, reach: float) -> None:
        steps = guide[0].diff(dim=2).square().sum(0), guide[0].diff(dim=1).square().sum(0).T
        links = [(-step.sqrt()).exp() for step in steps]
        stiffnesses = (3 * reach**2 * 4 ** (PASSES - 1 - index) / (4**PASSES - 1) for index in range(PASSES))
        self._solvers = [chain_solver(stiffness * link) for stiffness in stiffnesses for link in links]

    def __call__(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """`weights` say how firmly each pixel holds its own value."""
        if weights is not None:
            spread = self(torch.cat([values * weights, weights], dim=1))
            return spread[:, :-1] / spread[:, -1:]
        x = values[0]
        for solve in self._solvers:
            x = solve(x).mT
        return x.contiguous()[None]
