"""What the instant engine knows about one picture."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.colour import to_lab
from ..imaging.images import Size, alpha_of, product, resample, size_of
from ..imaging.smoothing import EdgeAware
from ..models.dino import WIDTH
from ..models.features import descriptors
from ..regions.parts import FACE, indices

SNAP_REACH = 4
SNAP_EDGE = 3.0
FACE_SELECTED = 0.1
"""A mask with this share of the skin holds a face, if only one of a group; with less, it merely grazes one."""


@dataclass(frozen=True)
class Portrait:
    image: Tensor
    """The picture at the size that colour is solved at: a whole number of pixels for each feature cell."""
    lab: Tensor
    regions: Tensor
    """Each part's share of each pixel."""
    descriptors: Tensor
    """A row for each feature cell."""
    grid: Size
    detail: float
    """Pixels here for each pixel at the default size; lengths are scaled by it."""

    @classmethod
    def of(cls, image: Tensor, features: Tensor, regions: Tensor, cell: int, detail: float) -> "Portrait":
        grid = size_of(features)
        size = (grid[0] * cell, grid[1] * cell)
        image, regions = resample(image, size).to(features), resample(regions, size).to(features)
        lab = to_lab(image[:, :3])
        # Borders move to the picture's own edges; keeping a root of the first guess saves thin parts.
        snapped = EdgeAware(lab * (detail / SNAP_EDGE), SNAP_REACH * detail)(regions).clamp(min=0)
        regions = (snapped * regions.sqrt()) ** 1.3
        regions = regions / regions.sum(1, keepdim=True).clamp(min=1e-12)
        return cls(image, lab, regions, descriptors(features[:, WIDTH:])[0], grid, detail)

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
        skin = self.regions[:, indices("skin")]
        selected, whole = self.area(torch.cat([skin * self.visible(mask), skin], dim=1)).tolist()
        return selected >= max(1.0, FACE_SELECTED * whole)

    def face_cells(self) -> float:
        return float(self.area(self.regions[:, FACE]).sum())

    def cell_sums(self, weights: Tensor, values: Tensor) -> Tensor:
        """(weights' channels, cells, values' channels): each weighted sum over a cell, as a share of its area."""
        cell = self.lab.shape[-1] // self.grid[1]
        left, right = (F.pixel_unshuffle(x[0, :, None], cell).flatten(2).permute(2, 0, 1) for x in (weights, values))
        return (left @ right.mT).transpose(0, 1) / cell**2
