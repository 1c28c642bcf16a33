"""What the fast preset uses in place of a network call: the trend of the calls around it."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Trend:
    """A denoiser made of earlier predictions: the polynomial through their velocities, over the angle atan(sigma).

    The velocity is what a prediction adds to the best guess for white data. It changes slowly at every noise level,
    which is not so of the clean latent at low noise or of the noise at high.
    """

    points: tuple[tuple[float, Tensor], ...] = ()

    def adding(self, x: Tensor, sigma: float, prediction: Tensor) -> "Trend":
        angle = math.atan(sigma)
        velocity = (prediction - math.cos(angle) ** 2 * x) / math.sin(angle)
        return Trend((*(point for point in self.points if point[0] != angle), (angle, velocity)))

    def latest(self, count: int) -> "Trend":
        return Trend(self.points[-count:])

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        angle = math.atan(sigma)
        prediction = math.cos(angle) ** 2 * x
        for here, velocity in self.points:
            share = math.prod((angle - other) / (here - other) for other, _ in self.points if other != here)
            prediction = prediction.add(velocity, alpha=share * math.sin(angle))
        return prediction
