"""Which of the reference's marks may be laid on each surface: none of its eyes in a cheek, no signature in a wall."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...imaging.colour import length, to_lab
from ...imaging.drawings import how_drawn
from ...imaging.histograms import QUANTILES, quantiles
from ...imaging.images import MOST_WORKING_PIXELS, hide, resample, resize, sampled, scaled, size_of
from ...imaging.patches import WIDEST_STEP, Sheet
from ...imaging.smoothing import box
from ..lender import Lender
from .surface import SURFACES, Surfaces, face_share, in_bands

ENOUGH_SURFACE = {"background": 0.04, "hair": 0.25, "clothes": 0.15, "skin": 0.1}
"""In faces. With less, its few marks would repeat like wallpaper, so that surface borrows from all others."""
INK = 12.0
"""In paint, the darkest lines are at most so many times as strong as the usual marks. In ink, twice that."""
FAINT_INK = 2.2
"""In steps of Lab."""
ODD = 3.0
"""What strays this many times as far as is usual on its surface is a thing, and not a mark."""


@dataclass(frozen=True)
class Stock:
    """Tables have a row for each surface."""

    sheet: Sheet
    """Beside its mirror image. Its last group is that of the features."""
    drawn: float
    """How far it is lines on paper."""
    has: Tensor
    chroma: Tensor
    """The median."""
    bands: list[Tensor]
    light: Tensor
    busy: Tensor
    """The last three are quantiles."""

    @classmethod
    def of(cls, pixels: Tensor, lender: Lender, face: float, scale: float) -> "Stock":
        """For a face of this side. The sheet is `scale` times as fine."""
        portrait, zoom = lender.portrait, face / face_share(lender.portrait) / pixels.shape[2]
        # A long strip would be enlarged beyond all memory.
        zoom = min(zoom, max(1, (MOST_WORKING_PIXELS / pixels[0, 0].numel()) ** 0.5))
        fine = to_lab(resize(hide(pixels)[:, :3], scaled(size_of(pixels), zoom * scale)).to(portrait.lab))
        drawn = how_drawn(portrait.image)
        own = Surfaces.of(resample(fine, scaled(size_of(pixels), zoom)), portrait)
        shown = resample(portrait.visible(lender.mask), size_of(own.lab))
        shown = shown * (box(shown, WIDEST_STEP) > 0.9) + 1e-3 * shown
        shares = own.shares * shown * (1 - _things(own, "background", 1.0)) * (1 - _things(own, "clothes", 0.0))

        areas = dict(zip(SURFACES, shares.sum((0, 2, 3)), strict=True))
        # A beard's few marks make no head of hair.
        areas["hair"] = (shown * resample(portrait.share("hair"), size_of(shown))).sum()
        has = torch.stack([area > ENOUGH_SURFACE[name] * face**2 for name, area in areas.items()])
        plain = (own.features < 0.02).float()
        anywhere = (shares.sum(1, keepdim=True) - shares[:, :1] / 2) * (plain + 1e-3)
        # Another surface's outlines and folds would lie on it like debris, unless it is all a drawing.
        calm = own.busy <= quantiles(own.busy, resample(anywhere, size_of(own.busy)))[0, 3 * QUANTILES // 4]
        anywhere *= 1 - (1 - drawn) * (1 - resample(calm.float(), size_of(anywhere)))
        anywhere /= anywhere.max().clamp(min=1e-9)
        pools = shares.where(has[:, None, None], anywhere)
        # A drawing's few folds are often faint and do not run every way, so its clothes are drawn as its face is.
        clothes, skin = (pools[:, list(SURFACES).index(name)] for name in ("clothes", "skin"))
        clothes.lerp_(skin.maximum((clothes + anywhere[:, 0]) / 2.5), drawn)
        groups = (box(pools, 2) > 0.25).float()
        groups = torch.cat([groups * plain, groups[:, -1:] * (box(own.crisp, 2) < 0.1)], dim=1)

        weights, light = pools**4, own.lab[:, :1]
        chroma = torch.stack([quantiles(own.lab[:, [n]], weights)[:, QUANTILES // 2] for n in (1, 2)], dim=1)
        bands = [quantiles(band, weights) for band in in_bands(light)]
        busy = quantiles(own.busy, resample(weights, size_of(own.busy)))
        return cls(_beside_mirror(own, fine, groups), drawn, has, chroma, bands, quantiles(light, weights), busy)

    @cached_property
    def inked(self) -> float:
        """How far its face is a few dark lines on flat colour, as in a comic."""
        marks = self.bands[0][list(SURFACES).index("skin")]
        rare = float(-marks[2] / (usual_strength(marks) + 1e-3))
        # Smooth skin has rare lines too, but faint ones.
        return max(self.drawn, min(1.0, rare / INK - 1, float(-marks[2]) - FAINT_INK))

    @property
    def comic(self) -> float:
        return self.inked * (1 - self.drawn)


def usual_strength(marks: Tensor) -> Tensor:
    """The width of the middle quarter of these quantiles."""
    return marks[..., 5 * QUANTILES // 8] - marks[..., 3 * QUANTILES // 8]


def _beside_mirror(own: Surfaces, fine: Tensor, groups: Tensor) -> Sheet:
    layout = own.layout(own.busy, own.share("hair", "clothes").sum(1, keepdim=True))
    sheet = Sheet(*(torch.cat([x, x.flip(3)], dim=3) for x in (fine, layout, groups)))
    sheet.layout[:, :3, :, layout.shape[3] :] *= -1
    return sheet


def _things(own: Surfaces, name: str, by_light: float) -> Tensor:
    """1 around what stands out of a surface: a signature, a notebook's spiral, a flower. Folds differ in light only."""
    size, share = size_of(own.busy), own.share(name)
    inner, lab = box(resample(share, size), 3) > 0.98, box(resample(own.lab, size), 2)
    if not (some := sampled(inner)[0]).any():
        return torch.zeros_like(share)
    lab[:, 0] *= by_light
    unlike = length(lab - sampled(lab)[:, some].quantile(0.5, dim=1)[:, None, None])
    busier, odder = (x > ODD * sampled(x)[0, some].quantile(0.5) + 1 for x in (by_light * own.busy, unlike))
    return resample((box((inner & (busier | odder)).float(), 6) > 0).float(), size_of(share)) * (share > 0.5)
