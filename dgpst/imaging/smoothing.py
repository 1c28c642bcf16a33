"""Ways to spread values over a picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .chains import chain_solver
from .images import resample, size_of

PASSES = 2


def box(x: Tensor, radius: int) -> Tensor:
    """The mean over a square window, which shrinks at the borders."""
    # The pooling kernels vectorise over channels.
    x = x.contiguous(memory_format=torch.channels_last)
    rows, columns = (min(radius, side - 1) for side in size_of(x))
    x = F.avg_pool2d(x, (2 * rows + 1, 1), 1, (rows, 0), count_include_pad=False)
    return F.avg_pool2d(x, (1, 2 * columns + 1), 1, (0, columns), count_include_pad=False)


def fill(values: Tensor, weights: Tensor) -> Tensor:
    """Keep `values` where the weight is 1, and extend the nearest such values to where it is 0."""
    height, width = size_of(values)
    if height == width == 1:
        return values
    half = ((height + 1) // 2, (width + 1) // 2)
    mass = resample(weights, half)
    coarse = fill(resample(values * weights, half) / mass.clamp(min=1e-12), (mass * 4).clamp(max=1))
    return torch.lerp(resample(coarse, (height, width)), values, weights)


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
            x = solve(x).transpose(1, 2).contiguous()
        return x[None]
