"""Turns a picture's regions into a mask whose soft edge is the picture's own, true to loose strands."""

from collections.abc import Iterator
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.guided import LocalMap
from ..imaging.images import bounded, hide, resample, resize, scaled, size_of
from ..imaging.smoothing import box, nearest_mean
from ..imaging.tensors import summed
from .parts import FACE_FEATURES, indices
from .strands import STRAND_STRIDE, STRAND_ZOOMS, clues, strand_inputs, strand_net

MOST_GRID_PIXELS = 640**2
EDGE_REACH, STRAND_REACH = 4, 18
"""How far the matte may differ from the mask, in pixels of the grid: along any edge, and along one of hair."""
STRAND_LENGTH = 0.16
"""Small heads have short strands: this is their reach as a share of the side of the hair's area."""
TELLING_CONTRAST = 0.2
"""The two sides must differ by about this much RGB for a pixel's colour to say how much of each it holds."""
MATTE_TILE, MATTE_MARGIN = 512, 48
FLOOR = 0.025
"""Alpha this near to 0 or 1 becomes exactly that."""


def matte(mask: Tensor, regions: Tensor, image: Tensor) -> Tensor:
    """A share of one picture's `regions`, on their grid, as alpha at the picture's own size.

    Away from its edge it is exactly 0 or 1. The mattes of a mask and of all the rest sum to 1.
    """
    if size_of(mask) == size_of(image) and torch.equal(mask, mask.round()):
        # A label map of the picture's size already says it all.
        return mask.to(image)
    grid = scaled(size_of(mask), min(1, (MOST_GRID_PIXELS / mask.numel()) ** 0.5))
    regions = resample(regions, grid).float()
    mask, hair = resample(mask, grid).to(regions), _share(regions, "hair", "beard")
    edge = (box(mask, 1) - 0.5).abs() < 0.4
    # The network expects hair inside the mask. Where there is none, the larger side counts as inside.
    turned = bool(((mask - 0.5) * (hair * _within(edge, EDGE_REACH) + 1e-6)).sum() < 0)
    mask = 1 - mask if turned else mask

    image = hide(image)[:, :3]
    least, most = STRAND_ZOOMS
    zoom = (image[0, 0].numel() / mask.numel()) ** 0.5
    size = bounded(scaled(size_of(image), min(max(zoom, least), most) / zoom))
    pixels = resize(image, size).to(mask)
    features, by_colour = summed(regions, FACE_FEATURES), _told_by_colour(regions)
    alpha = _refined(pixels, mask, hair, features, _freedom(edge, mask, regions) * by_colour)
    result = _detailed(alpha, pixels, by_colour, image if size[0] < image.shape[2] else pixels)
    result = resample(result, size_of(image))
    result = result.sub_(0.5).div_((2 * FLOOR - 1) if turned else (1 - 2 * FLOOR)).add_(0.5).clamp_(0, 1)
    return result.to(image)


def unmixed(alpha: Tensor) -> Tensor:
    """How surely each pixel shows only the colour of its own side."""
    return (5 * alpha - 4).clamp_(min=0).square_()


def _share(regions: Tensor, *parts: str) -> Tensor:
    return summed(regions, indices(*parts))


def _within(where: Tensor, reach: int) -> Tensor:
    """1 near these places, fading to exactly 0 a little beyond `reach`."""
    fade = max(1, reach // 5)
    return box((box(where.float(), reach) > 0).float(), fade)


def _freedom(edge: Tensor, mask: Tensor, regions: Tensor) -> Tensor:
    """How far the network may overrule the mask, from 0 to 1."""
    hair, features = _share(regions, "hair", "beard"), summed(regions, FACE_FEATURES)
    reach = min(STRAND_REACH, max(EDGE_REACH, round(STRAND_LENGTH * float(hair.sum()) ** 0.5)))
    near_hair, near_features = (box(hair, 2) * 4).clamp(max=1), (box(features, 2) * 4).clamp(max=1)
    # Deep in hair, shine looks like a gap, so the parser must have some doubt too.
    gaps = near_hair * (box(1 - mask, EDGE_REACH) * 20).clamp(max=1)
    # An eye or a brow beside the hair is as dark as it is.
    strands = _within(edge & (near_hair > 0.5), reach) * (1 - near_features) * (1 - mask * (1 - gaps))
    return strands.maximum(_within(edge, EDGE_REACH) * (1 - near_features * near_hair))


def _told_by_colour(regions: Tensor) -> Tensor:
    """0 near eyes, brows and mouth. A brow fades out, and colour would take lashes for an iris and gums for lips."""
    return 1 - _within(_share(regions, "brows", "eyes", "mouth") > 0.3, EDGE_REACH)


def _refined(pixels: Tensor, mask: Tensor, hair: Tensor, features: Tensor, freedom: Tensor) -> Tensor:
    """Alpha at the size of `pixels`."""
    size, net = size_of(pixels), strand_net(pixels.device)
    zoom = (pixels[0, 0].numel() / mask.numel()) ** 0.5
    told = clues(resample(pixels, size_of(mask)), mask, hair, features, zoom)
    told = resample(told, ((size[0] + 1) // 2, (size[1] + 1) // 2))
    alpha, freedom = (resample(mask, size) * 1.4 - 0.2).clamp_(0, 1), resample(freedom, size)
    # Repeated outwards, so that the picture's border is no edge to the network.
    pads = MATTE_MARGIN, MATTE_MARGIN + STRAND_STRIDE
    pixels, told = F.pad(pixels, pads * 2, "replicate"), F.pad(told, [pad // 2 for pad in pads] * 2, "replicate")
    for rows, columns in _tiles((freedom[0, 0] > 0).cpu()):
        seen, halved = (
            [slice(s.start // n, (s.stop + 2 * MATTE_MARGIN) // n) for s in (rows, columns)] for n in (1, 2)
        )
        logits = net(strand_inputs(pixels[(..., *seen)], told[(..., *halved)]))[..., MATTE_MARGIN:, MATTE_MARGIN:]
        here = alpha[..., rows, columns]
        here.lerp_(logits[..., : here.shape[2], : here.shape[3]].sigmoid(), freedom[..., rows, columns])
    return alpha


def _tiles(wanted: Tensor) -> Iterator[list[slice]]:
    """The rows and columns, in whole strides of the network, of boxes that cover what is wanted."""
    for top, left in product(*(range(0, side, MATTE_TILE) for side in size_of(wanted))):
        tile = wanted[top : top + MATTE_TILE, left : left + MATTE_TILE]
        if tile.any():
            strides = (tile.any(1).nonzero() + top) // STRAND_STRIDE, (tile.any(0).nonzero() + left) // STRAND_STRIDE
            yield [slice(int(used[0]) * STRAND_STRIDE, (int(used[-1]) + 1) * STRAND_STRIDE) for used in strides]


def _detailed(alpha: Tensor, pixels: Tensor, by_colour: Tensor, image: Tensor) -> Tensor:
    """Where alpha is mixed, its finest detail becomes that of `image`, read between the colours of the two sides."""
    sure = unmixed(torch.cat([alpha, 1 - alpha], dim=1))
    inside, outside = (nearest_mean(pixels, weight, size_of(by_colour), 2) for weight in sure.split(1, dim=1))
    across = inside - outside
    contrast = across.square().sum(1, keepdim=True)
    slopes = resample(across / (contrast + 1e-4), size_of(alpha))
    trust = resample(by_colour * contrast / (contrast + TELLING_CONTRAST**2), size_of(alpha))
    trust *= (box(0.5 - (alpha - 0.5).abs(), 1) * 10 - 0.1).clamp_(0, 1)
    rest = box(alpha, 4) - (slopes * box(pixels, 4)).sum(1, keepdim=True)
    local = LocalMap(torch.cat([slopes * trust, alpha.lerp(rest, trust)], dim=1))
    result = image.new_empty(1, 1, *size_of(image))
    local.draw(image, result)
    return result
