"""Who is who in a picture: each face's number, and the pixels that belong with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import resample, size_of
from ..imaging.tensors import summed
from .faces import Face, apart, patches_of_face, with_features
from .parts import FACE, indices

NODES_PER_CELL = 2
"""Along each side of a feature cell, in the random walk."""
COLOUR_STEP, FEATURE_STEP = 5.0, 0.05
"""A step of this much Lab, or of this squared distance between descriptors, cuts a link to 1/e."""
LEAST_LINK, BACKDROP_LINK = 0.0025, 0.02
HEAD_PULL, CHEST_PULL, LEGS_PULL = 10.0, 1.25, 0.05
"""How readily a walk ends on a face, and in the column below it. The last two are for an area of one face."""
HEAD_REACH, BODY_REACH = 0.4, 0.6
CHEST_DROP, CHEST_REACH = 2.0, 1.5
"""In sides of the face."""
FACE_THERE = 0.25
"""Of the middle of a face: with less, a map says that there is none."""
LEAST_FIGURE = 0.002
"""Of the picture."""
GRAZED, LEAST_SELECTED = 0.5, 1e-5
"""A mask selects someone if it holds this share of their hair, their clothes or a part of their face, and this
share of the picture besides. Bare skin does not tell: a hand on a neighbour's shoulder may be all that there is."""


@dataclass(frozen=True)
class People:
    faces: dict[int, Face]
    """By each person's number, in pixels of the regions. A lone figure may show none."""
    territories: Tensor
    """A channel for each face, and at least one. They add up to 1 everywhere, so that loose hair has an owner too."""

    @classmethod
    def of(cls, found: dict[int, Face], lab: Tensor, regions: Tensor, described: Tensor) -> "People":
        """`described` is a grid of unit descriptors, which is coarser than the other two."""
        if len(found) < 2:
            return cls(found, lab.new_ones(1).expand(1, 1, *size_of(lab)))
        chances = resample(_walk(list(found.values()), lab, figure_of(regions), described), size_of(lab))
        return cls(found, (3 * chances.clamp(min=1e-6).log()).softmax(1))

    @property
    def several(self) -> bool:
        return len(self.faces) > 1

    def numbers(self, regions: Tensor) -> list[int]:
        if self.faces:
            return list(self.faces)
        return [1] if float((figure_of(regions) > 0.5).float().mean()) > LEAST_FIGURE else []

    def territory(self, number: int) -> Tensor:
        return self.territories.split(1, dim=1)[list(self.faces).index(number) if self.several else 0]

    def under(self, mask: Tensor, regions: Tensor) -> "People":
        """What a mask merely grazes of someone goes to those whom it selects. It is of the territories' size."""
        parts = regions[0, [*FACE, *indices("hair", "clothes")]].flatten(1).T
        selected, whole = (shares[0].flatten(1) @ parts for shares in (self.territories * mask, self.territories))
        is_chosen = (selected > GRAZED * whole + LEAST_SELECTED * mask.numel()).any(1)[:, None, None]
        if is_chosen.all() or not is_chosen.any():
            return self
        theirs = (self.territories + 1e-30) * is_chosen
        return replace(self, territories=self.territories.lerp(theirs / theirs.sum(1, keepdim=True), mask))


def figure_of(regions: Tensor) -> Tensor:
    """Everyone's share of each pixel."""
    return 1 - summed(regions, indices("background"))


def left_to_right(found: Sequence[Face]) -> dict[int, Face]:
    return dict(enumerate(sorted(found, key=lambda face: face.column), start=1))


def faces_in(given: Tensor, found: Sequence[Face], own: Tensor) -> list[Face]:
    """The faces `found` in the parser's `own` regions, corrected wherever the `given` ones of that size disagree."""
    given_face, own_face = (summed(regions, FACE)[0, 0] for regions in (given, own))
    kept = [face for face in found if face.mean_of(given_face, HEAD_REACH) > FACE_THERE]
    added = (
        face for face in with_features(patches_of_face(given), given) if face.mean_of(own_face, HEAD_REACH) < FACE_THERE
    )
    return [*kept, *(face for face in added if all(apart(face, other) > 1 for other in kept))]


def _walk(found: list[Face], lab: Tensor, figure: Tensor, described: Tensor) -> Tensor:
    """The chance that a random walk from each place ends at each person (Grady 2006). The solve is on the CPU."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    size = rows, columns = NODES_PER_CELL * described.shape[2], NODES_PER_CELL * described.shape[3]
    found = [face.scaled(rows / lab.shape[2]) for face in found]
    lab, figure = resample(lab, size)[0].cpu(), resample(figure, size)[0, 0].cpu()
    described = F.normalize(resample(described, size), dim=1)[0]

    def links(axis: int) -> Tensor:
        colour, feature = (values.diff(dim=axis).square().sum(0).cpu() for values in (lab, described))
        inside = figure.unfold(axis, 2, 1).amin(-1).clamp(min=0) + BACKDROP_LINK
        return (torch.exp(-colour.sqrt() / COLOUR_STEP - feature / FEATURE_STEP) + LEAST_LINK) * inside

    across, down = F.pad(links(-1), (0, 1)).flatten()[:-1], links(-2).flatten()
    graph = sparse.diags([across.numpy(), down.numpy()], [1, columns], dtype=float)  # pyright: ignore[reportArgumentType]
    graph = graph + graph.T
    pulls = torch.stack([_pull(face, figure) for face in found]).flatten(1).T.numpy().astype(float)
    system = sparse.diags(graph.sum(1).A1 + pulls.sum(1)) - graph
    chances = splu(system.tocsc()).solve(pulls).T.astype("float32")
    return torch.from_numpy(chances).unflatten(1, size)[None].to(described)


def _pull(face: Face, figure: Tensor) -> Tensor:
    # A face smaller than a node must still hold one.
    side = max(face.side, 1.0)
    below = (torch.arange(len(figure))[:, None] + 0.5 - face.row) / side
    beside = (torch.arange(figure.shape[1]) + 0.5 - face.column) / side
    head = HEAD_PULL * torch.exp(-(below**2 + beside**2) / HEAD_REACH**2)
    column = torch.exp(-((beside / BODY_REACH) ** 2)) * torch.sigmoid(4 * (below - 1)) * figure.clamp(min=0)
    return head + column * (CHEST_PULL * torch.exp(-(((below - CHEST_DROP) / CHEST_REACH) ** 2)) + LEGS_PULL) / side**2
