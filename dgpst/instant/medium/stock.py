"""Which of the reference's marks may be laid on each surface: none of its eyes in a cheek, no signature in a wall."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...imaging.colour import to_lab
from ...imaging.histograms import quantiles
from ...imaging.images import hide, resample, resize, sampled, scaled, size_of
from ...imaging.patches import Sheet
from ...imaging.smoothing import box
from ..face_frame import mean
from ..lender import Lender
from .surface import SURFACES, Surfaces, face_share, in_bands

ENOUGH_SURFACE = {"background": 0.04, "hair": 0.25, "clothes": 0.15, "skin": 0.1}
"""In faces. With less, its few marks would repeat like wallpaper, so that surface borrows from all others."""
ODD = 3.0
"""What strays this many times as far as is usual in the backdrop is a thing, and not a mark."""


@dataclass(frozen=True)
class Stock:
    """Tables have a row for each surface."""

    sheet: Sheet
    """Beside its mirror image. Its last group is that of the features."""
    has: Tensor
    chroma: Tensor
    bands: list[Tensor]
    light: Tensor
    busy: Tensor
    """The last three are quantiles."""

    @classmethod
    def of(cls, pixels: Tensor, lender: Lender, face: float, scale: float) -> "Stock":
        """For a face of this side. The sheet is `scale` times as fine."""
        portrait, pixels = lender.portrait, hide(pixels)[:, :3]
        zoom = face / face_share(portrait) / pixels.shape[2]
        fine = to_lab(resize(pixels, scaled(size_of(pixels), zoom * scale)).to(portrait.lab))
        own = Surfaces.of(resample(fine, scaled(size_of(pixels), zoom)), portrait)
        shown = resample(portrait.visible(lender.mask), size_of(own.lab))
        shown = shown * (box(shown, 4) > 0.9) + 1e-3 * shown
        shares = own.shares * shown * (1 - _odd(own) * (own.share("background") > 0.5))
        plain = (own.features < 0.02).float()
        areas = shares.sum((0, 2, 3))
        areas[1] = (shown * resample(portrait.share("hair"), size_of(shown))).sum()
        has = areas > areas.new_tensor([ENOUGH_SURFACE[name] for name in SURFACES]) * face**2
        anywhere = (shares.sum(1, keepdim=True) - shares[:, :1] / 2) * (plain + 1e-3)
        pools = shares.where(has[:, None, None], anywhere / anywhere.max().clamp(min=1e-9))
        groups = torch.cat(
            [
                (box(pools, 2) > 0.25) * plain,
                (box(pools[:, -1:], 2) > 0.25).float(),
            ],
            dim=1,
        )
        layout = own.layout(own.busy, own.share("hair", "clothes").sum(1, keepdim=True))
        mirrored = layout.flip(3)
        mirrored[:, :3] *= -1
        sheet = Sheet(
            *(torch.cat(pair, dim=3) for pair in ((fine, fine.flip(3)), (layout, mirrored), (groups, groups.flip(3))))
        )
        weights, light = pools**4, own.lab[:, :1]
        chroma = torch.cat([mean(own.lab[:, 1:], one) for one in weights.split(1, dim=1)])
        bands, busy = (
            [quantiles(band, weights) for band in in_bands(light)],
            quantiles(own.busy, resample(weights, size_of(own.busy))),
        )
        return cls(sheet, has, chroma.flatten(1), bands, quantiles(light, weights), busy)


def _odd(own: Surfaces) -> Tensor:
    """1 around a signature, a sketchbook's spiral or a patch of sunlight."""
    size = size_of(own.busy)
    inner, lab = box(resample(own.share("background"), size), 3) > 0.98, box(resample(own.lab, size), 2)
    if not (some := sampled(inner)[0]).any():
        return torch.zeros_like(own.features)
    unlike = (lab - sampled(lab)[:, some].quantile(0.5, dim=1)[:, None, None]).norm(dim=1, keepdim=True)
    odd = [strays > ODD * sampled(strays)[0, some].quantile(0.5) + 1 for strays in (own.busy, unlike)]
    return resample((box((inner & (odd[0] | odd[1])).float(), 6) > 0).float(), size_of(own.lab))
