"""Masks of chosen parts, and of one person's."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from ..imaging.guided import LocalMap
from ..imaging.images import hide, resample, size_of
from .matte import matte
from .parts import FINER, indices

SPECK = 2e-5
"""Of the picture."""
TRACE_OF_MASK = 0.02
"""Where two soft edges cross, less than this becomes exactly 0."""
BORDER_SLOPE = 3.0
"""A border between two people is this much steeper in a mask than in their territories."""


def share_of(regions: Tensor, parts: Sequence[str], finer: Tensor | None = None) -> Tensor:
    """These parts' share of each pixel. A finer part adds nothing to the part that covers it."""
    share = regions[:, indices(*(name for name in dict.fromkeys(parts) if name not in FINER))].sum(1, keepdim=True)
    for cover in dict.fromkeys(FINER[name].within for name in parts if name in FINER):
        if cover not in parts:
            assert finer is not None
            inside = [n for n, (name, part) in enumerate(FINER.items()) if name in parts and part.within == cover]
            portion = resample(finer[:, inside].sum(1, keepdim=True).clamp(max=1), size_of(regions))
            share = share + regions[:, indices(cover)] * portion.to(regions)
    return share.clamp(0, 1)


def has_part(regions: Tensor, part: str, finer: Tensor | None = None, territory: Tensor | None = None) -> bool:
    """Whether it is the likeliest part over more than a speck."""
    share = share_of(regions, [part], finer)
    if territory is not None and part != "background":
        share = share * resample(territory, size_of(share)).to(share)
    return int((share > 0.5).sum()) > SPECK * share.numel()


def mask_of(
    regions: Tensor, parts: Sequence[str], image: Tensor, finer: Tensor | None = None, territory: Tensor | None = None
) -> Tensor:
    """A mask of these parts at one picture's own size. Beyond its soft edge it is exactly 0.

    One person's `territory` limits every part but the background.
    """
    if not any(has_part(regions, part, finer, territory) for part in parts):
        return image.new_zeros(1, 1, *size_of(image))
    if territory is None:
        return matte(share_of(regions, parts, finer), regions, image)
    own = mask_of(regions, [part for part in parts if part != "background"], image, finer)
    own = F.threshold(own * _at_full_size(territory, image), TRACE_OF_MASK, 0)
    return own.add_(mask_of(regions, ["background"], image)).clamp_(max=1) if "background" in parts else own


def _at_full_size(territory: Tensor, image: Tensor) -> Tensor:
    """What one person gains at a border, the other loses."""
    image = hide(image)
    border = LocalMap.fit(resample(image[:, :3], size_of(territory)).to(territory), territory, radius=2, edge=0.03)
    result = image.new_empty(1, 1, *size_of(image))
    border.draw(image, result)
    return result.sub_(0.5).mul_(BORDER_SLOPE).add_(0.5).clamp_(0, 1)
