"""The guided filter (He et al. 2010) as a map: fitted on a small picture, then read off a large one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .images import size_of
from .smoothing import box
from .strips import enlarged_rows, strips

Afterwards = Callable[[slice, Tensor, Tensor], Tensor]
"""From a strip's rows, its RGB and the map's outputs there: what to write instead."""


@dataclass(frozen=True)
class LocalMap:
    """For each place, an affine function of the RGB there."""

    coefficients: Tensor
    """(outputs, 4, height, width): the slopes on red, green and blue, then the constant. Or that alone."""

    @classmethod
    def fit(cls, guide: Tensor, target: Tensor, radius: int, edge: float, prior: Tensor | None = None) -> "LocalMap":
        """Least squares in each window. Where the guide varies by less than `edge`, slopes tend to `prior` or 0."""
        colours, values = guide[0] - 0.5, target[0]

        def mean(x: Tensor) -> Tensor:
            return box(x.reshape(1, -1, *size_of(x)), radius).contiguous().view(x.shape)

        colour_mean, value_mean = mean(colours), mean(values)
        spread = mean(colours[:, None] * colours) - colour_mean[:, None] * colour_mean
        spread = spread + edge**2 * torch.eye(3, device=spread.device)[..., None, None]
        joint = mean(values[:, None] * colours) - value_mean[:, None] * colour_mean
        if prior is not None:
            joint = joint + edge**2 * prior
        # A symmetric 3x3 inverse is the cross products of its rows over the determinant.
        first, second = spread.roll(-1, 0), spread.roll(-2, 0)
        adjugate = first.roll(-1, 1) * second.roll(-2, 1) - first.roll(-2, 1) * second.roll(-1, 1)
        slopes = (joint[:, :, None] * adjugate).sum(1) / (adjugate[0] * spread[0]).sum(0)
        constant = value_mean - (slopes * (colour_mean + 0.5)).sum(1)
        return cls(mean(torch.cat([slopes, constant[:, None]], dim=1)))

    def on(self, guide: Tensor) -> Tensor:
        """Its outputs on a picture of its own size."""
        return ((self.coefficients[:, :3] * guide).sum(1) + self.coefficients[:, 3])[None]

    def draw(self, image: Tensor, result: Tensor, then: Afterwards | None = None) -> None:
        """Write to `result` the map's outputs on a picture of any size. A few rows at a time visit the map's device."""
        size, device = size_of(image), self.coefficients.device
        for rows in strips(size, device):
            here, pixels = enlarged_rows(self.coefficients, rows, size), image[0, :3, rows].to(device).contiguous()
            values = here[:, -1]
            for slopes, plane in zip(here[:, :-1].unbind(1), pixels, strict=False):
                values.addcmul_(slopes, plane)
            values = then(rows, pixels, values) if then else values
            # In the order that results are kept, so that a card interleaves the channels itself.
            result[0, :, rows].movedim(0, -1).copy_(values.movedim(0, -1))
