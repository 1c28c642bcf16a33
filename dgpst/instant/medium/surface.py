"""A picture as patches see it: at a size where its face has a usual width, and in a few kinds of surface."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...imaging.combing import orientation, slopes
from ...imaging.images import resample, scaled, size_of
from ...imaging.smoothing import blurred, box
from ..face_frame import FaceFrame
from ..portrait import Portrait

USUAL_FACE = 256
"""In pixels. All lengths of the medium are for a face of this side."""
SMALLEST_FACE = 1 / 4
"""Of the picture's short side. A smaller face gets the marks of one this large, or they would be too fine to see."""
CRISP = ("irises", "whites", "teeth", "glasses")
FEATURES = (*CRISP, "lips", "brows", "mouth")
NOSTRILS, NOSTRIL_REACH = (129, 2, 358), 0.11
"""Landmarks, and spans."""
SURFACES = {
    "background": ("background",),
    "hair": ("hair", "beard"),
    "clothes": ("clothes", "hat"),
    "skin": ("skin", "neck", *FEATURES),
}
BEARD_FADES = 5
"""In pixels of the regions."""
BANDS = (1, 2, 5)
"""The reaches of the blurs that part fine marks from coarser ones."""
FAINT_LINE = 1.5, 5.0
"""In steps of Lab: on skin, and elsewhere."""
SAME_SURFACE, SAME_OUTLINE, SAME_FLOW, AS_BUSY = 12.0, 30.0, 8.0, 2.5
"""What each counts between two patches, in steps of Lab."""


def face_share(portrait: Portrait) -> float:
    """The largest face's side, as a share of the picture's height."""
    face, short = portrait.largest_face, min(size_of(portrait.lab))
    return max(face.side if face else short / 2, SMALLEST_FACE * short) / portrait.lab.shape[2]


@dataclass(frozen=True)
class Surfaces:
    lab: Tensor
    shares: Tensor
    """Of each of SURFACES."""
    features: Tensor
    """Above 0 on and near eyes, brows, nostrils, mouth and glasses."""
    nose: Tensor
    crisp: Tensor
    """What patches would blur, and what the reference does not lend."""
    beard: Tensor
    lips: Tensor
    neck: Tensor
    solid: Tensor
    """Eyes, brows, mouth and glasses themselves."""

    @classmethod
    def of(cls, lab: Tensor, portrait: Portrait) -> "Surfaces":
        shares = torch.cat([portrait.share(*parts) for parts in SURFACES.values()], dim=1)
        # A beard thins out, where its region has an edge.
        beard = box(portrait.share("beard"), BEARD_FADES) * portrait.share("beard", "skin", "neck")
        shares[:, [1, 3]] += torch.cat([moved := beard - portrait.share("beard"), -moved], dim=1)
        shares = (resample(shares, size_of(lab)) - 0.01).clamp_(min=0)
        shares[:, :1] += 1e-6 * (shares.sum(1, keepdim=True) == 0)
        frames = [FaceFrame(face.landmarks, portrait.lab) for face in portrait.faces if face.landmarks]
        nose = sum((frame.zone(NOSTRILS, NOSTRIL_REACH) for frame in frames), torch.zeros_like(portrait.lab[:, :1]))
        nose = resample(nose * portrait.share("skin"), size_of(lab))
        features = box(resample(portrait.share(*FEATURES), size_of(lab)), 4) + nose / 4
        crisp = resample((2 * box(portrait.share(*CRISP), 1)).clamp(max=1), size_of(lab))
        lips = (2 * box(portrait.share("lips"), 2)).clamp(max=1)
        parts = (
            resample(one, size_of(lab)) for one in (beard, lips, portrait.share("neck"), portrait.share(*FEATURES))
        )
        return cls(lab, shares / shares.sum(1, keepdim=True), features, nose, crisp, *parts)

    def share(self, *names: str) -> Tensor:
        return self.shares[:, [list(SURFACES).index(name) for name in names]]

    def mixed(self, table: Tensor) -> Tensor:
        """A picture of each surface's row."""
        return (table.T @ self.shares[0].flatten(1)).view(1, -1, *size_of(self.lab))

    def broad(self, values: Tensor, scale: float = 1 / 4) -> Tensor:
        """Blurred within each surface, over three pixels at this scale."""
        size, shares = scaled(size_of(values), scale), self.shares.transpose(0, 1)
        small = resample(shares, size)
        sums = box(torch.cat([resample(values, size) * small, small], dim=1), 1)
        means = resample(sums[:, :-1] / sums[:, -1:].clamp(min=1e-4), size_of(values))
        return (means * shares).sum(0, keepdim=True)

    @cached_property
    def bare(self) -> Tensor:
        """Skin and clothes, which ink leaves plain between its lines."""
        return self.share("skin") + self.share("clothes")

    @cached_property
    def near_crisp(self) -> Tensor:
        return (2 * box(self.crisp, 4)).clamp(max=1)

    @cached_property
    def outline(self) -> Tensor:
        """A thin line just inside the figure, and inside its clothes."""
        inside = (4 * box(torch.cat([1 - self.share("background"), self.share("clothes")], dim=1), 1) - 1.5).clamp(0, 1)
        return (4 * (inside - box(inside, 2))).amax(1, keepdim=True).clamp(0, 1)

    @cached_property
    def lines(self) -> Tensor:
        """From 0 in a plain area to 1 along an edge or a fold."""
        energy = box((blurred(self.lab[:, :1], 1) - blurred(self.lab[:, :1], 4)).square_(), 3)
        faint = FAINT_LINE[1] + (FAINT_LINE[0] - FAINT_LINE[1]) * self.share("skin")
        return (energy / (energy + faint.square())).maximum((4 * self.features + box(self.outline, 2) * 2).clamp(max=1))

    @cached_property
    def busy(self) -> Tensor:
        """How strong the marks are, in steps of Lab. At half size."""
        lab = resample(self.lab, scaled(size_of(self.lab), 0.5))
        return box((lab - blurred(lab, 2)).square_().sum(1, keepdim=True), 2).sqrt_()

    def layout(self, busy: Tensor, flowing: Tensor) -> Tensor:
        """At half size. Its first three channels change their sign in a mirror."""
        size, light = size_of(busy), self.lab[:, :1]
        shares = box(resample(self.share("hair", "skin"), size), 1)
        down, across = slopes(box(resample(self.share("background", "skin"), size), 1) * (SAME_OUTLINE / 2))
        flow = resample(orientation(light - box(light, 3), flowing), size) * resample(flowing, size) * SAME_FLOW
        return torch.cat([across, flow.flip(1), down, SAME_SURFACE * shares, AS_BUSY * busy], dim=1)


def in_bands(light: Tensor) -> list[Tensor]:
    """From the finest marks to the broad tones. They sum to it."""
    bands = []
    for reach in BANDS:
        smooth = blurred(light, reach)
        bands.append(light - smooth)
        light = smooth
    return [*bands, light]
