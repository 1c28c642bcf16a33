"""Lays the reference's patches on the underdrawing, and puts back what makes the person."""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from ...imaging.colour import from_lab, to_lab
from ...imaging.histograms import matched
from ...imaging.images import Size, resample, resize, scaled, size_of
from ...imaging.marks import Marks
from ...imaging.patches import Sheet, relaid
from ...imaging.smoothing import box
from ...settings import FINEST, FULL, Amounts
from ..lender import Lender
from ..policy import Taking
from ..portrait import Portrait
from .stock import Stock
from .surface import FEATURES, SURFACES, USUAL_FACE, Surfaces, face_share
from .underdrawing import STEEPEST_MARKS, brushed_with_grain, underdrawn

MOST_SEARCHED = 1024**2
"""In pixels."""
GUIDED = 0.15, 0.65
"""In a plain area, and along a line."""
MODELLING = 0.3
"""What a face keeps of its own light and shade in a painting, however flat the reference's is."""
OWN_TONE = 0.3
"""What a beard keeps of its tone in a drawing. In colour it keeps all, and so does a hat."""
TOO_SMALL = 50, 130
"""In pixels of the search. At the first, patches are too large for a likeness, and the underdrawing stays."""
LINES_KEPT = {"background": 0.25, "hair": 0.3, "clothes": 0.4, "skin": 0.6}
"""How much of the underdrawing is put back along its lines."""
INK_KEPT = 0.9
"""And of all of it in a comic."""
SHADE_KEPT, HUE_KEPT = 0.7, 0.8
"""How much of its broad shade on skin; and of the colour of brows, lids and lips, which would be any patch's."""
BOLDER = 0.5
"""By this much more are the marks on plain skin, for which the search picks the faintest."""
SHARPNESS = 0.3
"""How much of a large photograph's finest detail stays along the lines of a face."""


@dataclass(frozen=True)
class Repainting:
    ours: Surfaces
    stock: Stock
    wanted: Sheet
    guided: Tensor
    taken: Tensor
    """For each channel of Lab, how far the marks bring their own broad colour."""
    crisp: Tensor
    detail: Tensor
    """The finest of the styled picture's light, before it was brushed."""
    scale: float
    """How much finer the marks are laid than they are searched."""

    @classmethod
    def of(
        cls,
        styled: Tensor,
        size: Size,
        content: Portrait,
        lender: Lender,
        taking: Taking,
        amounts: Amounts = FULL,
    ) -> "Repainting":
        """For a picture of this size, of which `styled` is a small copy."""
        face, reference = face_share(content) * size[0], cast(Tensor, lender.pixels)
        searched = min(1, USUAL_FACE / face, (MOST_SEARCHED / size[0] / size[1]) ** 0.5)
        # Finer than the reference's own pixels, there is nothing to lay.
        theirs = face_share(lender.portrait) * reference.shape[2] / face
        scale = max(1, min(1, theirs, FINEST / min(size), 2 * FINEST / max(size)) / searched)
        stock = lender.stocks.get((face * searched, scale), lambda: Stock.of(reference, lender, face * searched, scale))
        ours = Surfaces.of(to_lab(resize(styled, scaled(size, searched))), content)
        detail = ours.lab[:, :1] - box(ours.lab[:, :1], 1)
        ours, grain = brushed_with_grain(ours, face * searched)
        drawn, skin, taken = underdrawn(ours, stock, grain), ours.share("skin"), _taken(ours, content, stock)
        taken *= ours.mixed(skin.new_tensor([[taking[name]] for name in SURFACES]))
        taken *= skin.new_tensor([amounts.light, amounts.colour, amounts.colour]).view(3, 1, 1)

        # The shade under a chin would take the reference's blackest.
        modelling = MODELLING * ((1 - stock.inked) * skin + (1 - stock.drawn) * ours.neck)
        light = drawn.lab[:, :1].lerp(ours.lab[:, :1], modelling + (1 - taken[:, :1]) / 2)
        # A backdrop's colour is the mean of the reference's, which no patch may have.
        chroma = ours.mixed(stock.chroma).lerp(ours.lab[:, 1:], taken[:, 1:] * (1 - 0.7 * ours.share("background")))
        lab = torch.cat([light, chroma], dim=1)
        # Between their lines, inked skin and clothes are mostly plain.
        bare = stock.inked * ours.bare * (1 - ours.lines)
        half = size_of(drawn.busy)
        busy = matched(drawn.busy, resample(ours.shares, half), stock.busy, STEEPEST_MARKS) * (1 - resample(bare, half))
        wanted = Sheet(lab, drawn.layout(busy, ours.share("hair")), torch.cat([ours.shares, 4 * ours.features], dim=1))
        guided = GUIDED[0] + (GUIDED[1] - GUIDED[0]) * (ours.lines + bare).maximum(skin / 4)
        crisp = ours.crisp.maximum(_small_faces(content, size_of(lab)))
        return cls(ours, stock, wanted, guided, taken, crisp, detail, scale)

    def marks(self) -> Marks:
        ours, goal = self.ours, self.wanted.lab
        lab, broad = relaid(self.wanted, self.stock.sheet, self.guided, self.scale)
        laid, size, skin = resample(lab, size_of(goal)), size_of(lab), ours.share("skin")
        # Runs of patches differ a little in colour, and would show as tiles.
        even = laid + (1 - ours.lines) * (ours.broad(broad) - broad)
        bolder = BOLDER * (1 - self.stock.inked) * skin * (1 - ours.lines) * (box(even, 1) - ours.broad(even))
        lab += resample(even + self._put_back(even) + bolder - laid, size)
        under = ours.lab.lerp(goal, self.taken)
        under[:, :1].lerp_(box(under[:, :1], 1) + self.detail, ours.crisp)
        under = resample(under, size)
        # A drawing has one colour, whatever stains its paper.
        lab[:, 1:].lerp_(under[:, 1:], self.stock.drawn)
        lab.lerp_(under, resample(self.crisp, size))
        return Marks(from_lab(lab), self.crisp.maximum(SHARPNESS * (1 - self.stock.comic) * ours.lines * skin))

    def _put_back(self, laid: Tensor) -> Tensor:
        """The step that returns the person's lines, and the colours that were not to be taken."""
        ours, own = self.ours, 1 - self.taken
        step = own * ours.broad(ours.lab - laid)
        hue_kept = (2 * ours.features).maximum(own[:, 1:]).clamp(max=HUE_KEPT)
        step[:, 1:].lerp_(box((ours.lab - laid)[:, 1:], 2), hue_kept)
        kept = ours.mixed(laid.new_tensor([[LINES_KEPT[name]] for name in SURFACES]))
        kept = kept.maximum(own[:, :1] * LINES_KEPT["skin"]) * ours.lines.maximum(ours.share("hair"))
        kept = kept.maximum(INK_KEPT * self.stock.comic * ours.bare)
        missed = (self.wanted.lab - laid)[:, :1]
        missed = missed - own[:, :1] * ours.broad(missed)
        step[:, :1] += kept * missed + (1 - kept) * SHADE_KEPT * ours.share("skin") * box(missed, 3)
        return step


def _taken(ours: Surfaces, content: Portrait, stock: Stock) -> Tensor:
    """Where the reference has the surface. In a drawing, what it lacks is paper and lines too."""
    has = ours.mixed(stock.has.float().clamp(min=stock.drawn)[:, None].expand(-1, 3))
    own = (ours.beard + resample(content.share("hat"), size_of(has))).lerp(OWN_TONE * ours.beard, stock.drawn)
    return has * (1 - own)


def _small_faces(content: Portrait, size: Size) -> Tensor:
    side = min((face.side for face in content.faces), default=math.inf) * size[0] / content.lab.shape[2]
    small = min(1.0, max(0.0, (TOO_SMALL[1] - side) / (TOO_SMALL[1] - TOO_SMALL[0])))
    return small * resample(content.share("skin", "beard", *FEATURES), size)
