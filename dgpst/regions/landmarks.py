"""Face coordinates: the same named points on every face, and through them any point's twin on another."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

PAIRS = {
    "eyes": ((33, 263), (161, 388), (159, 386), (157, 384), (133, 362), (154, 381), (145, 374), (163, 390)),
    "irises": ((468, 473),),
    "lids": ((30, 260), (28, 258), (230, 450)),
    "brows": ((70, 300), (105, 334), (107, 336), (55, 285), (52, 282)),
    "lips": ((61, 291), (40, 270), (37, 267), (84, 314), (91, 321), (80, 310), (88, 318)),
    "nose": ((129, 358),),
    "cheeks": ((50, 280), (214, 434)),
    "outline": ((67, 297), (21, 251), (234, 454), (132, 361), (172, 397), (149, 378)),
}
"""Their numbers in MediaPipe's face mesh, on the picture's left and on its right."""
MIDDLE = (10, 168, 4, 2, 0, 13, 14, 17, 152)
POINTS = (*(pair[side] for side in (0, 1) for pairs in PAIRS.values() for pair in pairs), *MIDDLE)
_HALF = (len(POINTS) - len(MIDDLE)) // 2
MIRRORED = [*range(_HALF, 2 * _HALF), *range(_HALF), *range(2 * _HALF, len(POINTS))]
"""Each landmark's place in POINTS once the picture is mirrored."""
STIFFNESS = 2e-4
"""Keeps the map from folding where points meet, as on closed lips."""
FADES_AT = 0.9
"""How far from the nearest point a face's coordinates end, in mean distances of its points from their centre."""


@dataclass(frozen=True)
class Landmarks:
    places: Tensor
    """The row and column of each of POINTS, on the CPU. A pixel's centre lies at a half."""
    confidence: Tensor
    """From 0 to 1. It falls where a point is covered, turned away or hard to place."""

    def moved(self, factor: Tensor | float, by: Tensor | float = 0.0) -> "Landmarks":
        return Landmarks(self.places * factor + by, self.confidence)

    def mirrored(self) -> "Landmarks":
        """The same places, with the names of left and right exchanged."""
        return Landmarks(self.places[MIRRORED], self.confidence[MIRRORED])

    def twins(self, places: Tensor, other: "Landmarks") -> tuple[Tensor, Tensor]:
        """Where these rows and columns of this face lie on the other, and how far to trust each."""
        centre = self.places.mean(0)
        unit = (self.places - centre).norm(dim=1).mean().clamp(min=1e-6)
        known = (self.places - centre) / unit
        trust = torch.minimum(self.confidence, other.confidence)
        # A thin-plate spline: a bend around each point, and a plane that the bends leave alone.
        rows = _spline_terms(known, known)[0].double()
        system = torch.cat([rows, F.pad(rows[:, -3:].T, (0, 3))])
        system.diagonal()[:-3] += STIFFNESS / (trust + 0.01)
        solved = torch.linalg.lstsq(system, F.pad(other.places.double(), (0, 0, 0, 3)), driver="gelsd").solution
        # One copy to the card takes them all.
        sent = torch.cat([centre[None], known, trust[:, None].expand(-1, 2), solved.float()]).to(places)
        centre, known, trust, solved = sent.split([1, len(known), len(known), len(solved)])
        terms, distances = _spline_terms((places - centre) / unit, known)
        near, weights = (
            (2 - 2 * distances.amin(1) / FADES_AT).clamp(0, 1),
            (distances + 0.01).square().square().reciprocal(),
        )
        return terms @ solved, near * (weights @ trust[:, 0]) / weights.sum(1)


def _spline_terms(places: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """And the distances."""
    distances = torch.cdist(places, known).clamp_(min=1e-9)
    return torch.cat([distances.square() * distances.log(), F.pad(places, (0, 1), value=1)], dim=1), distances
