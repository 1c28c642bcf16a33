"""Where the faces are in a picture's regions."""

from typing import NamedTuple

import torch
from torch import Tensor

from .parts import FACE


class Face(NamedTuple):
    """Its centre, and the side of a square of its area, in pixels of the regions."""

    row: float
    column: float
    side: float


def faces(regions: Tensor) -> list[Face]:
    """In one picture, largest first. Specks beside a much larger face do not count."""
    from scipy import ndimage

    found, count = ndimage.label((regions[0, FACE].sum(0) > 0.5).cpu().numpy())  # pyright: ignore[reportGeneralTypeIssues]
    if not count:
        return []
    sides = torch.from_numpy(found).flatten().bincount()[1:].sqrt()
    least, boxes = max(4.0, 0.4 * float(sides.max())), ndimage.find_objects(found)
    kept = (n for n in sides.argsort(descending=True, stable=True).tolist() if sides[n] >= least)
    return [Face(*((span.start + span.stop) / 2 for span in boxes[n]), float(sides[n])) for n in kept]  # pyright: ignore[reportCallIssue]
