"""Takes a group apart, so that each person is treated alone, and on no more pixels than they cover."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import size_of
from ..imaging.tensors import constant
from ..regions.faces import Face
from ..regions.parts import indices
from ..regions.people import People, figure_of
from .policy import PAINTED
from .portrait import Portrait

LEAST_IN_CELL = 0.05
"""A person's window holds every feature cell of which they cover this much."""


@dataclass(frozen=True)
class Piece:
    """One person of a group, or its backdrop. A picture of one person is a single piece."""

    portrait: Portrait
    """Cut to the window, with only this piece's share in its regions. Faces stay with the whole picture."""
    rows: slice
    columns: slice
    surroundings: Tensor | None
    """A mask of the whole picture without the other people."""
    parts: tuple[str, ...]
    place: int | None = None
    """Among the picture's people. None for a group's backdrop."""
    face: Face | None = None
    """In pixels of the window."""
    territory: Tensor | None = None

    @property
    def corner(self) -> Tensor:
        return constant((self.rows.start or 0, self.columns.start or 0), self.portrait.lab)

    def cut(self, values: Tensor) -> Tensor:
        """A view of the window, in anything of the whole picture's size."""
        return values[..., self.rows, self.columns]


def pieces(whole: Portrait) -> list[Piece]:
    if not whole.people.several:
        return [Piece(whole, slice(None), slice(None), None, PAINTED, 0, whole.largest_face)]
    backdrop = torch.zeros_like(whole.regions)
    backdrop[:, indices("background")] = whole.regions[:, indices("background")]
    people = (_person(whole, place) for place in range(len(whole.faces)))
    return [Piece(replace(whole, regions=backdrop), slice(None), slice(None), None, PAINTED[:1]), *filter(None, people)]


def _person(whole: Portrait, place: int) -> Piece | None:
    face, territory = whole.faces[place], whole.people.territories[:, [place]]
    figure, cell = figure_of(whole.regions), whole.cell
    cells = (F.avg_pool2d(territory * figure, cell)[0, 0] > LEAST_IN_CELL).nonzero().cpu()
    if not len(cells):
        return None
    # With a margin of one cell.
    (top, left), (bottom, right) = (cells.amin(0) - 1).clamp(min=0).tolist(), (cells.amax(0) + 2).tolist()
    rows, columns = slice(top * cell, bottom * cell), slice(left * cell, right * cell)
    image, lab, finer = (values[..., rows, columns] for values in (whole.image, whole.lab, whole.finer))
    regions = whole.regions[..., rows, columns] * territory[..., rows, columns]
    regions[:, indices("background")] = 0
    described = whole.described[..., top:bottom, left:right]
    people = People.of({}, lab, regions, described)
    portrait = Portrait(image, lab, regions, finer, people, described[0].flatten(1).T, size_of(described), whole.detail)
    marks = face.landmarks and face.landmarks.moved(1.0, -torch.tensor([rows.start, columns.start]))
    face = Face(face.row - rows.start, face.column - columns.start, face.side, marks)
    return Piece(portrait, rows, columns, 1 - figure * (1 - territory), PAINTED[1:], place, face, territory)
