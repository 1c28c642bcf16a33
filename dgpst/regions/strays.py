"""Mends what cannot be, given where the faces are: passers-by taken for sitters, and collars for hats."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..imaging.tensors import summed
from .faces import Face
from .labels import painted
from .parts import indices
from .people import figure_of

LEAST_SITTER = 0.25
"""A figure with this share of the largest one's area is a sitter, with a face or without."""
BODY_WIDTH = 1.5
"""What lies below a face, within this many faces to either side, may be its body behind a table or a bag."""
FAINT = 0.1
"""A figure reaches as far as this share, so that its soft edge goes with it."""


def without_bystanders(regions: Tensor, faces: Sequence[Face]) -> Tensor:
    """One picture's regions. A bare hand counts wherever it is, since the frame may cut off its arm."""
    figure, bare = torch.cat([figure_of(regions), summed(regions, indices("neck"))], dim=1)[0].cpu()
    if not faces or (pieces := _pieces(figure)).max() < 2:
        return regions
    rows, columns = torch.arange(len(figure))[:, None], torch.arange(figure.shape[1])
    below = torch.stack(
        [(rows > face.row - face.side) & ((columns - face.column).abs() < BODY_WIDTH * face.side) for face in faces]
    ).any(0)
    area, bare, below = (pieces.flatten().bincount(x.flatten()) for x in (figure, bare, figure * below))
    stray = (area < LEAST_SITTER * area[1:].max()) & (bare < area / 2) & (below < area / 2)
    stray[0] = False
    return painted(regions, stray[pieces][None, None].to(regions), "background")


def with_hats_on_heads(regions: Tensor, faces: Sequence[Face]) -> Tensor:
    """A piece of hat that lies wholly below every face's centre is clothes."""
    hat = summed(regions, indices("hat"))
    pieces = _pieces(hat[0, 0].cpu())
    worn = pieces[: max((round(face.row) for face in faces), default=len(pieces))].unique()
    if not (is_fallen := (pieces > 0) & ~torch.isin(pieces, worn)).any():
        return regions
    fallen, regions = hat * is_fallen.to(hat), regions.clone()
    regions[:, indices("hat")] -= fallen
    regions[:, indices("clothes")] += fallen
    return regions


def _pieces(share: Tensor) -> Tensor:
    """A number for each joined-up piece, and 0 between them."""
    from scipy import ndimage

    return torch.from_numpy(ndimage.label((share > FAINT).numpy())[0]).long()  # pyright: ignore[reportIndexIssue]
