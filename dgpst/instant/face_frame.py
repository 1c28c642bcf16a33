"""A picture's pixels as seen from one face: across from the nose and down it, in spans.

A span is the distance between the outer eye corners. Across, each half of a turned face counts as equally wide.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import size_of
from ..imaging.smoothing import box
from ..regions.landmarks import POINTS, Landmarks

EYE_CORNERS, CROWN_AND_CHIN, TEMPLES, BRIDGE = (33, 263), (10, 152), (234, 454), (168, 2)
PLAINNESS = 0.002
"""A face is taken to be plain, as if this much more skin showed it so. In square spans."""


class FaceFrame:
    def __init__(self, marks: Landmarks, picture: Tensor) -> None:
        self._marks = marks.places
        axes = torch.cat([self._at(pair).diff(dim=0) for pair in (EYE_CORNERS, CROWN_AND_CHIN)])
        # A turned head's eyes lie close together.
        self._span = max(float(axes[0].norm()), float(axes[1].norm()) / 2, 1.0)
        self._origin, self._axes = self._at(BRIDGE).mean(0), F.normalize(axes, dim=1) / self._span
        halves = ((self._at(TEMPLES) - self._origin) @ self._axes[0]).abs() + 1e-3
        self._widths = (halves / halves.mean()).clamp(min=0.5).tolist()
        rows, columns = (torch.arange(side, device=picture.device) + 0.5 for side in size_of(picture))
        self.across, self.down = self._seen(rows[None, None, :, None], columns)

    def spot(self, points: tuple[int, ...], reach: float) -> Tensor:
        """A soft one, amid these landmarks."""
        return bell(self._squared(self._at(points).mean(0)) / reach**2)

    def zone(self, points: tuple[int, ...], reach: float) -> Tensor:
        """1 near any of these landmarks."""
        return bell((torch.stack([self._squared(place) for place in self._at(points)]).amin(0) / reach**2).square_())

    def blurred(self, values: Tensor, reach: float) -> Tensor:
        return box(values, round(reach * self._span))

    def fitted(self, shapes: Tensor, values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The amounts of these shapes that, with a constant, come nearest to the values; and how far each shows."""
        shapes = (shapes - mean(shapes, weights))[0].flatten(1)
        weighted = shapes * weights.flatten() / self._span**2
        shown = weighted @ shapes.T
        system = shown + PLAINNESS * torch.eye(len(shapes), device=shapes.device)
        amounts = torch.linalg.inv_ex(system)[0] @ (weighted @ values[0].flatten(1).T)
        return amounts, (shown.diagonal() / system.diagonal())[:, None]

    def _at(self, points: tuple[int, ...]) -> Tensor:
        return self._marks[[POINTS.index(point) for point in points]]

    def _seen(self, row: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
        across, down = ((row - self._origin[0]) * axis[0] + (column - self._origin[1]) * axis[1] for axis in self._axes)
        return across / torch.where(across < 0, *self._widths), down

    def _squared(self, place: Tensor) -> Tensor:
        across, down = self._seen(*place)
        return (self.across - across).square_().add_((self.down - down).square_())


def bell(exponent: Tensor) -> Tensor:
    return (-exponent).clamp_(min=-30).exp_()


def mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((2, 3), keepdim=True) / weights.sum().clamp(min=1e-6)
