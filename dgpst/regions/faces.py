"""Where the faces are in a picture."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import Size, size_of
from ..imaging.tensors import summed
from .landmarks import Landmarks
from .parts import FACE, FACE_FEATURES

AGREEMENT = 0.35
"""Votes for centres this many faces apart are for one face."""
LEAST_SHOWN = 0.2
"""The share of its area that a face must show."""
LEAST_BESIDE = 0.45
"""A face whose side is below this share of the largest one's is a bystander's."""
LEAST_FEATURES = 0.01
"""Eyes, brows and mouth cover about 0.05 of a face, and none of a knee."""


class Face(NamedTuple):
    """Its centre, and the side of a square of about its area, in pixels of the regions."""

    row: float
    column: float
    side: float
    landmarks: Landmarks | None = None

    def scaled(self, factor: float) -> "Face":
        landmarks = self.landmarks and self.landmarks.moved(factor)
        return Face(self.row * factor, self.column * factor, self.side * factor, landmarks)

    def mean_of(self, values: Tensor, reach: float) -> float:
        """Of one plane of the regions' size, within `reach` sides of the centre."""
        down, across = (slice(max(0, round(at - reach * self.side)), round(at + reach * self.side)) for at in self[:2])
        return float(values[down, across].mean())

    def window(self, values: Tensor, frame: Size, faces: float, pixels: int) -> Tensor:
        """A square this many faces wide, from a picture of any size. The face's own units are those of `frame`."""
        width = self.side * faces
        finer = max(1, math.ceil(width * size_of(values)[0] / frame[0] / pixels - 0.25))
        steps = ((torch.arange(pixels * finer, device=values.device) + 0.5) / (pixels * finer) - 0.5) * width
        # Clamping repeats the border, which a Mac's grid_sample cannot.
        down, across = (
            ((at + steps) / length * 2 - 1).clamp(1 / own - 1, 1 - 1 / own)
            for at, length, own in zip(self[:2], frame, size_of(values), strict=True)
        )
        grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)[None]
        return F.avg_pool2d(F.grid_sample(values, grid, align_corners=False), finer)


def apart(face: Face, other: Face) -> float:
    """From centre to centre, in sides of the larger."""
    return math.dist(face[:2], other[:2]) / max(face.side, other.side)


def elected(votes: Tensor, shares: Tensor) -> list[Face]:
    """The faces that the cells agree on, in cells and largest first. `shares` say how much of each cell is face."""
    both = torch.cat([votes, shares], dim=1)[0].cpu()
    votes, shares = both[:-1], both[-1]
    voting = shares > 0.2
    mass, sides = shares[voting], votes[2][voting].exp()
    centres = voting.nonzero() + 0.5 + votes[:2, voting].T * sides[:, None]
    agree = (torch.cdist(centres, centres) < AGREEMENT * sides[:, None]).float()
    found: list[Face] = []
    while len(mass) and (support := agree @ mass).max() > 0.4:
        weights = agree[support.argmax()] * mass
        centre, side = (weights @ centres / weights.sum()), float(weights @ sides / weights.sum())
        row, column = centre.tolist()
        face = Face(row, column, side)
        if all(apart(face, other) > 0.6 for other in found) and weights.sum() > LEAST_SHOWN * side**2:
            found.append(face)
        mass = mass - weights
    return _main(found)


def patches_of_face(regions: Tensor) -> list[Face]:
    """The faces of anyone's regions, which have no votes: each joined-up patch of face."""
    from scipy import ndimage

    found, _ = ndimage.label((summed(regions, FACE)[0, 0] > 0.5).cpu().numpy())  # pyright: ignore[reportGeneralTypeIssues]
    sides, boxes = torch.from_numpy(found).flatten().bincount()[1:].sqrt().tolist(), ndimage.find_objects(found)
    centres = (((down.start + down.stop) / 2, (across.start + across.stop) / 2) for down, across in boxes)
    return _main([Face(*centre, side) for centre, side in zip(centres, sides, strict=True) if side >= 4])


def with_features(found: list[Face], regions: Tensor) -> list[Face]:
    """Bare legs can be taken for a face's skin. Where no face shows its features, all count."""
    features = summed(regions, FACE_FEATURES)[0, 0]
    return _main([face for face in found if face.mean_of(features, 0.6) > LEAST_FEATURES] or found)


def _main(found: list[Face]) -> list[Face]:
    """Largest first."""
    found = sorted(found, key=lambda face: -face.side)
    return [face for face in found if face.side >= LEAST_BESIDE * found[0].side]
