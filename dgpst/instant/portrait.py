"""What the instant engine knows about one picture."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..errors import InputError
from ..imaging.colour import to_lab
from ..imaging.images import Size, alpha_of, product, resample, scaled, size_of
from ..imaging.smoothing import EdgeAware, nearest_mean
from ..imaging.tensors import summed
from ..models.dino import WIDTH
from ..models.features import descriptors
from ..regions.faces import Face
from ..regions.parts import CHANNELS, FACE, FINER, indices
from ..regions.people import People, faces_in, figure_of, left_to_right
from ..regions.seen import Seen
from .curves import SLIGHT
from .face_frame import mean
from .policy import PAINTED

SNAP_REACH = 4
SNAP_EDGE = 3.0
FACE_SELECTED = 0.1
"""A mask with this share of anyone's skin holds a face; with less, it merely grazes one."""


@dataclass(frozen=True)
class Portrait:
    image: Tensor
    """The picture at the size that colour is solved at: a whole number of pixels for each feature cell."""
    lab: Tensor
    regions: Tensor
    """Each part's share of each pixel."""
    finer: Tensor
    """Each finer part's share of the part that covers it."""
    people: People
    descriptors: Tensor
    """A row for each feature cell."""
    grid: Size
    detail: float
    """Pixels here for each pixel at the default size; lengths are scaled by it."""

    @classmethod
    def of(cls, image: Tensor, seen: Seen, given: Tensor | None, cell: int, detail: float) -> "Portrait":
        """`given` regions replace those that were seen."""
        features, grid = seen.features, size_of(seen.features)
        size = (grid[0] * cell, grid[1] * cell)
        image, regions, finer = (resample(x, size).to(features) for x in (image, seen.regions, seen.finer))
        faces = [face.scaled(size[0] / seen.regions.shape[2]) for face in seen.faces]
        if given is not None:
            own, regions = regions, resample(given, size).to(features)
            faces = faces_in(regions, faces, own)
        lab = to_lab(image[:, :3])
        # Borders move to the picture's own edges; keeping a root of the first guess saves thin parts.
        snapped = EdgeAware(lab * (detail / SNAP_EDGE), SNAP_REACH * detail)(regions).clamp(min=0)
        regions = (snapped * regions.sqrt()) ** 1.3
        regions = regions / regions.sum(1, keepdim=True).clamp(min=1e-12)
        described = descriptors(features[:, WIDTH:])[0]
        people = People.of(left_to_right(faces), lab, regions, described.T.unflatten(1, grid)[None])
        return cls(image, lab, regions, finer, people, described, grid, detail)

    @property
    def faces(self) -> list[Face]:
        """In the order of their people's numbers, in pixels of this size."""
        return list(self.people.faces.values())

    @property
    def numbers(self) -> list[int]:
        """Of the people in it. A figure without a face is one person."""
        return self.people.numbers(self.regions)

    @property
    def cell(self) -> int:
        """The side of a feature cell, in pixels."""
        return self.lab.shape[-1] // self.grid[1]

    @property
    def described(self) -> Tensor:
        """The descriptors on their grid, as BCHW."""
        return self.descriptors.T.unflatten(1, self.grid)[None]

    @property
    def largest_face(self) -> Face | None:
        return max(self.faces, key=lambda face: face.side, default=None)

    @cached_property
    def painted(self) -> Tensor:
        """The share of each of PAINTED in each pixel."""
        shares = dict(zip(CHANNELS, self.regions.split(1, dim=1), strict=True))
        finer = dict(zip(FINER, self.finer.split(1, dim=1), strict=True))
        shares["skin"] = shares["skin"] + shares["ears"]
        shares["irises"], shares["teeth"] = shares["eyes"] * finer["irises"], shares["mouth"] * finer["teeth"]
        shares["whites"], shares["mouth"] = shares["eyes"] - shares["irises"], shares["mouth"] - shares["teeth"]
        # Lipstick covers the lips to their very rim.
        rim = shares["skin"] * shares["lips"] / (shares["lips"] + (shares["lips"] + shares["skin"]) / 4 + 1e-9)
        shares["skin"], shares["lips"] = shares["skin"] - rim, shares["lips"] + rim
        skin = nearest_mean(self.lab, shares["skin"] ** 4, scaled(size_of(self.lab), 0.25), 2)
        unlike = self.lab - resample(skin, size_of(self.lab))
        for part in ("brows", "beard"):
            # Skin shows between their hairs, and it is painted as skin.
            usual = mean(unlike, shares[part])
            hairs = shares[part] * (
                (unlike * usual).sum(1, keepdim=True) / (usual.square().sum() / 2 + SLIGHT**2)
            ).clamp(0, 1)
            shares["skin"], shares[part] = shares["skin"] + shares[part] - hairs, hairs
        return torch.cat([shares[part] for part in PAINTED], dim=1)

    def share(self, *parts: str) -> Tensor:
        """Of these of PAINTED together."""
        return summed(self.painted, map(PAINTED.index, parts))

    def with_faces(self, faces: dict[int, Face]) -> "Portrait":
        """Shared out anew, among the people of these faces."""
        return replace(self, people=People.of(faces, self.lab, self.regions, self.described))

    def alone(self, number: int) -> "Portrait":
        """One person and the backdrop, with everyone else transparent."""
        if not self.people.several:
            return self
        territory, backdrop = self.people.territory(number), indices("background")
        regions = self.regions * territory
        regions[:, backdrop] = self.regions[:, backdrop]
        image = torch.cat([self.image[:, :3], self.visible() * (1 - figure_of(self.regions) * (1 - territory))], dim=1)
        return replace(self, image=image, regions=regions).with_faces({number: self.people.faces[number]})

    def largest(self) -> "Portrait":
        """The person with the largest face, alone."""
        largest = self.largest_face
        return next((self.alone(number) for number, face in self.people.faces.items() if face is largest), self)

    def visible(self, mask: Tensor | None = None) -> Tensor:
        """How much each pixel counts: not at all where it is transparent or outside `mask`."""
        mask = None if mask is None else mask / mask.max().clamp(min=1e-6)
        weights = product(mask, alpha_of(self.image), size=size_of(self.lab))
        return torch.ones_like(self.lab[:, :1]) if weights is None else weights.to(self.lab)

    def area(self, shares: Tensor) -> Tensor:
        """How many cells each channel covers."""
        return shares.mean((0, 2, 3)) * len(self.descriptors)

    def selects_face(self, mask: Tensor | None) -> bool:
        if mask is None:
            return True
        skins = summed(self.regions, indices("skin")) * self.people.territories
        return bool((self.area(skins * self.visible(mask)) >= (FACE_SELECTED * self.area(skins)).clamp(min=1)).any())

    @cached_property
    def face_cells(self) -> float:
        return float(self.area(summed(self.regions, FACE)))

    @cached_property
    def face_side(self) -> float:
        """In pixels."""
        return max(1.0, self.face_cells) ** 0.5 * self.cell

    def cell_sums(self, weights: Tensor, values: Tensor) -> Tensor:
        """(weights' channels, cells, values' channels): each weighted sum over a cell, as a share of its area."""
        (rows, columns), cell = self.grid, self.cell
        left, right = (
            x.reshape(-1, rows, cell, columns, cell).permute(1, 3, 0, 2, 4).reshape(rows * columns, -1, cell**2)
            for x in (weights, values)
        )
        return (left @ right.mT).transpose(0, 1) / cell**2


def check_regions(*given: Tensor | None) -> None:
    for regions in given:
        if regions is not None and not (isinstance(regions, Tensor) and regions.shape[1:-2] == (len(CHANNELS),)):
            raise InputError(f"Regions are a tensor of (batch, {len(CHANNELS)}, height, width), as a Portrait's are.")
