"""A labelled picture in the making, and the paints for it."""

import math
from dataclasses import dataclass, field
from random import Random

import torch
import torch.nn.functional as F
from sources import LABELS, among
from torch import Tensor

from dgpst.imaging.images import resample, scaled
from dgpst.models.vit import PATCH

CELLS = 28
SIDE = CELLS * PATCH
Y, X = torch.meshgrid(*[torch.arange(SIDE) + 0.5] * 2, indexing="ij")
BARE = ("skin", "ears", "neck")


@dataclass(frozen=True)
class Head:
    x: float
    y: float
    side: float
    points: Tensor | None
    """For each landmark: x, y, and whether it faces the viewer."""


@dataclass
class Canvas:
    lab: Tensor
    labels: Tensor
    heads: list[Head] = field(default_factory=list)
    relief: Tensor | None = None

    def mask(self, *names: str) -> Tensor:
        return among(self.labels, *names).float()[None, None]

    def soft(self, *names: str) -> Tensor:
        return F.avg_pool2d(self.mask(*names), 3, 1, 1, count_include_pad=False)

    def spot(self, *names: str) -> tuple[float, float, float, float]:
        """The centre (x, y) and the half width and height of these parts."""
        rows, columns = among(self.labels, *names).nonzero().float().T
        if not len(rows):
            return SIDE / 2, SIDE / 2, 1.0, 1.0
        left, right, top, bottom = map(float, (columns.min(), columns.max(), rows.min(), rows.max()))
        return (left + right) / 2, (top + bottom) / 2, (right - left) / 2 + 1, (bottom - top) / 2 + 1

    def mean(self, *names: str) -> Tensor:
        mask = self.mask(*names)
        return (self.lab * mask).sum((2, 3), keepdim=True) / mask.sum().clamp(min=1)

    def paint(self, alpha: Tensor, lab: Tensor, part: str | Tensor) -> None:
        alpha = alpha.float().view(1, 1, SIDE, SIDE)
        self.lab = torch.lerp(self.lab, lab.expand_as(self.lab), alpha)
        self.labels = torch.where(alpha[0, 0] > 0.5, LABELS[part] if isinstance(part, str) else part, self.labels)

    def recolour(self, colour: Tensor, contrast: float, *names: str) -> None:
        self.lab = torch.lerp(self.lab, (self.lab - self.mean(*names)) * contrast + colour, self.soft(*names))


def colour(lightness: float, chroma: float, hue: float) -> Tensor:
    hue = math.radians(hue)
    return torch.tensor([lightness, chroma * math.cos(hue), chroma * math.sin(hue)]).view(1, 3, 1, 1)


def any_colour(rng: Random) -> Tensor:
    lightness = rng.choice([rng.uniform(0, 15), rng.uniform(85, 100), rng.uniform(10, 90), rng.uniform(10, 90)])
    return colour(lightness, rng.random() ** 2 * 2 * min(lightness, 105 - lightness, 30), rng.uniform(0, 360))


def clouds(cells: int, channels: int = 1) -> Tensor:
    return F.interpolate(torch.randn(1, channels, cells, cells), (SIDE, SIDE), mode="bicubic")


def blur(x: Tensor, by: float) -> Tensor:
    return resample(resample(x, scaled((SIDE, SIDE), 1 / max(1, by))), (SIDE, SIDE))
