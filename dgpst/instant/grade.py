"""A picture's overall grade, apart from what is in it: the colours of its black, its middle tones and its white."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.colour import from_lab, to_lab
from ..imaging.images import at_places, sampled
from ..imaging.tensors import constant, summed
from ..regions.parts import FACE, indices
from .portrait import Portrait

EXTREME = 0.004
"""The share of a picture that shows its black, or its white."""
SHINE = 7.0, 12.0
"""The most chroma that the shine on skin has under white light."""
SKIN_LIGHT, SKIN_COLOUR = 0.25, 0.8
"""So much of what sets two faces apart is put down to the grade, and the rest to their complexions."""
UNLIKE = 33.0
"""Two complexions this far apart say little about the light."""
MOST_EXPOSURE, MOST_LIFT = 1.3, 15.0
MONOCHROME = 2.0
"""The spread of chroma below which a picture is grey or toned. At twice as much it is in colour."""
KNOTS = 25
_SKIN, _BARE = indices("skin"), indices("skin", "ears", "neck")


@dataclass(frozen=True)
class Grade:
    """Colours are rows of Lab."""

    black: Tensor
    white: Tensor
    """Each as the whole picture shows it, and as the person does."""
    skin: Tensor
    """Without any, it is the whole picture's mean."""
    has_skin: Tensor
    colourful: Tensor
    """0 for a grey or toned picture, 1 for one in colour."""
    chromas: Tensor
    """(1, 2, 1, KNOTS): its usual chroma, from black to white."""

    @classmethod
    def of(cls, portrait: Portrait, mask: Tensor | None = None) -> "Grade":
        shown = (sampled(portrait.visible(mask))[0] > 0.5).nonzero()[:, 0]
        shown = shown if len(shown) else shown.new_zeros(1)
        lab, regions = (sampled(values).T[shown] for values in (portrait.lab, portrait.regions))
        order = lab[:, 0].argsort(stable=True)
        lab, regions = lab[order], (2 * regions[order] - 1).clamp(min=0)
        # In a toned print, pixels of one lightness have one colour.
        spread = (lab[:, 1:] - lab[:, 1:].roll(1, 0)).square().sum(1).mean().div(2).sqrt()
        colourful = (spread / MONOCHROME - 1).clamp(0, 1).view(1, 1)
        skin, bare = (summed(regions, parts) + 1e-9 for parts in (_SKIN, _BARE))
        views = torch.cat([torch.ones_like(skin), 1 + 1e-3 - summed(regions, indices("background"))], dim=1)
        black = _first(lab, views)
        # A figure may have nothing dark on it, but a face has its pupils. Dark hair and lashes are brown by nature.
        face = summed(portrait.regions, FACE) * portrait.visible(mask)
        black[1, 0] = black[1, 0].minimum(portrait.lab[:, :1].where(face > 0.5, 100).min())
        black[:, 1:] -= black[:, 1:].clamp(min=0).minimum(black[:, :1] / 4)
        natural = lab.clamp(min=0).minimum(constant((0, *SHINE), lab))
        white = _first((lab - bare * natural).flip(0), views.flip(0))
        knots = torch.arange(KNOTS, device=lab.device)[:, None] + 0.5
        chromas = (-(lab[:, 0] * KNOTS / 100 - knots).square()).softmax(1) @ lab[:, 1:]
        has_skin = (skin.mean() / EXTREME).clamp(max=1)
        return cls(black, white, skin.T @ lab / skin.sum(), has_skin, colourful, chromas.T[None, :, None])

    @classmethod
    def mixed(cls, weighted: Sequence[tuple["Grade", float]]) -> "Grade":
        return cls(*(sum(getattr(one, x.name) * share for one, share in weighted) for x in fields(cls)))  # pyright: ignore[reportArgumentType]

    def with_ends_of(self, other: "Grade") -> "Grade":
        return replace(self, black=other.black, white=other.white)

    def toning(self, light: Tensor) -> Tensor | float:
        """The chroma of a grey or toned picture at these lightnesses, and 0 for one in colour."""
        return 0.0 if self._is_in_colour else (1 - self.colourful) * self.chroma_at(light)

    @cached_property
    def _is_in_colour(self) -> bool:
        return bool(self.colourful == 1)

    def chroma_at(self, light: Tensor) -> Tensor:
        """Of (1, 1, count) lightnesses."""
        return at_places(self.chromas, F.pad(light[0].T, (1, 0)), (1, 100))

    def cast(self, ends: Tensor) -> Tensor:
        """The chroma of its black or its white."""
        return self.colourful * _agreed(ends[:, 1:])

    def balance(self) -> Tensor:
        """Its white in sRGB, at a lightness that has room for any cast."""
        return from_lab(torch.cat([torch.full_like(self.colourful, 80), self.cast(self.white)], 1)).clamp(min=0.2)


@dataclass(frozen=True)
class Regrade:
    """From one grade to another. Each field is (1, channels, 1)."""

    own: Grade
    new: Grade
    amount: float
    balance: Tensor
    exposure: Tensor
    black: Tensor
    middle: Tensor

    @classmethod
    def of(cls, own: Grade, new: Grade, amount: float) -> "Regrade":
        exposure = _agreed((new.white[:, :1].clamp(min=1) / own.white[:, :1].clamp(min=1)).log()).exp()
        # Blacks that came near a dark complexion would leave it hazy.
        lift = _agreed(new.black - own.black)[:, :1].minimum(SKIN_LIGHT * own.skin[:, :1])
        black = torch.cat([lift, new.cast(new.black) - new.colourful * own.cast(own.black)], dim=1)
        black, exposure = black.clamp(-MOST_LIFT, MOST_LIFT), exposure.clamp(MOST_EXPOSURE**-2, MOST_EXPOSURE)
        steps = new.balance() / own.balance(), exposure, black, black * 0
        ends = cls(own, new, 1.0, *(field[..., None] for field in steps))
        now = ends(from_lab(own.skin)[..., None])
        left = new.skin[..., None] - now
        alike = 1 / (1 + (left.norm(dim=1, keepdim=True) / UNLIKE) ** 4)
        # A dark complexion is not lightened for the sake of a pale one.
        light = (own.skin[..., None] - now)[:, :1].clamp(max=0).lerp(SKIN_LIGHT * left[:, :1], alike**2)
        chroma = left[:, 1:] * SKIN_COLOUR * alike * own.colourful * new.colourful
        return replace(ends, amount=amount, middle=torch.cat([light, chroma], dim=1) * own.has_skin * new.has_skin)

    @property
    def saturation(self) -> Tensor:
        """How much of its own colour a picture keeps: none under a grey or toned look."""
        return 1 + self.amount * (self._full_saturation - 1)

    @property
    def _full_saturation(self) -> Tensor:
        return ((self.new.colourful + 1e-3) / (self.own.colourful + 1e-3)).clamp(max=1)

    def __call__(self, rgb: Tensor) -> Tensor:
        """The Lab that these colours come to. Their second axis is the channels."""
        own, new, flat = self.own, self.new, rgb.flatten(2)
        lab = to_lab(flat * self.balance)
        light, kept = lab[:, :1], self._full_saturation
        lab = torch.cat([light * self.exposure, kept * (lab[:, 1:] - own.toning(light))], dim=1)
        skin = own.skin[0, 0].clamp(MOST_LIFT, 100 - MOST_LIFT)
        middle = (light * (100 - light) / (skin * (100 - skin))).clamp_(0, 1)
        shadow = ((100 - light) / (100 - own.black[0, 0].clamp(max=MOST_LIFT))).clamp_(0, 1)
        lab = lab.addcmul_(shadow, self.black).addcmul_(middle, self.middle)
        lab[:, 1:] += new.toning(lab[:, :1].clamp_(0, 100))
        return (lab if self.amount == 1 else to_lab(flat).lerp(lab, self.amount)).view(rgb.shape)


def _first(values: Tensor, weights: Tensor) -> Tensor:
    """For each column of weights, the mean of the rows that hold the first EXTREME of it."""
    weights = weights * (weights.cumsum(0) - weights < EXTREME * weights.sum(0))
    return weights.T @ values / weights.sum(0)[:, None]


def _agreed(rows: Tensor) -> Tensor:
    """The lesser of what the whole picture and the person say, or 0 where they disagree."""
    return rows[:1].clamp(rows[1:].clamp(max=0), rows[1:].clamp(min=0))
