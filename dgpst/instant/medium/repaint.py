"""Lays the reference's patches on the underdrawing, and puts back what makes the person."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...imaging.colour import from_lab, to_lab
from ...imaging.histograms import matched
from ...imaging.images import Size, resample, resize, scaled, size_of
from ...imaging.marks import Marks
from ...imaging.patches import Sheet, relaid
from ...imaging.smoothing import box
from ..lender import Lender
from ..policy import Taking
from ..portrait import Portrait
from .stock import Stock
from .surface import FEATURES, SURFACES, USUAL_FACE, Surfaces, face_share
from .underdrawing import underdrawn

FINEST, MOST_SEARCHED = 2048, 1024**2
"""The longest short side that marks are laid at, and the most pixels that they are searched at."""
CRISP = ("irises", "whites", "teeth", "glasses")
GUIDED = 0.15, 0.65
"""In a plain area, and along a line. Skin is never quite plain."""
MODELLING = 0.4
"""What a face keeps of its own light and shade in a painting, however flat the reference's is."""
SMALL_FACE = 50, 130
"""In pixels of the search. At the first, patches are too large for a likeness, and the underdrawing stays."""
SHARPNESS = 0.3
"""How much of a large photograph's finest detail stays along the lines of a face."""
LINES_KEPT = {"background": 0.25, "hair": 0.3, "clothes": 0.4, "skin": 0.6}
"""How much of the underdrawing is put back along its lines."""


@dataclass(frozen=True)
class Repainting:
    ours: Surfaces
    stock: Stock
    wanted: Sheet
    taken: Tensor
    """For each channel of Lab, how far the marks bring their own broad colour."""
    crisp: Tensor
    scale: float
    """How much finer the marks are laid than they are searched."""

    @classmethod
    def of(
        cls,
        styled: Tensor,
        size: Size,
        content: Portrait,
        reference: Tensor,
        lender: Lender,
        taking: Taking,
        light: float = 1.0,
        colour: float = 1.0,
    ) -> "Repainting":
        """For a picture of this size, of which `styled` is a small copy."""
        face = face_share(content) * size[0]
        searched = min(1, USUAL_FACE / face, (MOST_SEARCHED / size[0] / size[1]) ** 0.5)
        # Finer than the reference's own pixels, there is nothing to lay.
        own = face_share(lender.portrait) * reference.shape[2] / face
        scale = max(1, min(1, own, FINEST / min(size), 2 * FINEST / max(size)) / searched)
        stock = Stock.of(reference, lender, face * searched, scale)
        ours = Surfaces.of(to_lab(resize(styled, scaled(size, searched))), content)

        # In a drawing, what the reference lacks is paper and lines too.
        has = torch.stack([stock.has.maximum(1 - lender.grade.colourful[0]), stock.has, stock.has], dim=1)
        taken = ours.mixed(
            has * has.new_tensor([[taking[name] * x for x in (light, colour, colour)] for name in SURFACES])
        )
        drawn = underdrawn(ours, stock)
        modelled = drawn.lab[:, :1].lerp(ours.lab[:, :1], MODELLING * lender.grade.colourful * ours.share("skin"))
        lab = torch.cat([modelled, ours.mixed(stock.chroma).lerp(ours.lab[:, 1:], taken[:, 1:])], dim=1)
        busy = matched(drawn.busy, resample(ours.shares, size_of(drawn.busy)), stock.busy, 3)
        # Between their folds, drawn clothes are mostly bare paper.
        busy *= 1 - (1 - lender.grade.colourful) * resample(ours.share("clothes") * (1 - ours.lines), size_of(busy))
        wanted = Sheet(lab, drawn.layout(busy, ours.share("hair")), torch.cat([ours.shares, 4 * ours.features], dim=1))
        crisp = resample((2 * box(content.share(*CRISP), 1)).clamp(max=1), size_of(lab))
        side = min((face.side for face in content.faces), default=math.inf) * lab.shape[2] / content.lab.shape[2]
        small = min(1.0, max(0.0, (SMALL_FACE[1] - side) / (SMALL_FACE[1] - SMALL_FACE[0])))
        crisp = crisp.maximum(small * resample(content.share("skin", "beard", *FEATURES), size_of(lab)))
        return cls(ours, stock, wanted, taken, crisp, scale)

    def marks(self) -> Marks:
        ours, goal = self.ours, self.wanted.lab
        guided = GUIDED[0] + (GUIDED[1] - GUIDED[0]) * ours.lines.maximum(ours.share("skin") / 3)
        lab = relaid(self.wanted, self.stock.sheet, guided, self.scale)
        laid, size = resample(lab, size_of(goal)), size_of(lab)
        fix = (1 - self.taken) * ours.broad(ours.lab - laid)
        kept = ours.mixed(goal.new_tensor([[LINES_KEPT[name]] for name in SURFACES])) * ours.lines.maximum(
            ours.share("hair")
        )
        missed = (goal - laid)[:, :1]
        fix[:, :1] += kept * (missed - (1 - self.taken[:, :1]) * ours.broad(missed))
        lab += resample(fix, size)
        lab.lerp_(resample(ours.lab.lerp(goal, self.taken), size), resample(self.crisp, size))
        return Marks(from_lab(lab), self.crisp.maximum(SHARPNESS * ours.lines * ours.share("skin")))
