"""A picture's overall grade, apart from what is in it: the colours of its black, its middle tones and its white."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..imaging.colour import from_lab, to_lab
from ..regions.parts import FACE, indices
from .curves import OFFSET, Colours, moments
from .portrait import Portrait

SAMPLES = 128
"""Along each side."""
EXTREME = 0.004
"""The share of a picture that shows its black, or its white. Ten times as much of a face shows its shade."""
SHINE, SHADE = (7.0, 12.0), (1.0, 18.0)
"""Under white light: the chroma of the shine on skin, and the bounds of a and b in a face's shade."""
SURE, SURE_OF_SKIN = 0.85, 0.6
"""Things have colours of their own, so only this much of a difference is put down to the grade."""
UNLIKE = 30.0
"""Two complexions this far apart in lightness say little about the light."""
MOST_EXPOSURE, MOST_LIFT, MOST_SKIN_LIGHT = 1.3, 15.0, 2.5
SHADOWS = 25.0
"""How far above black its change reaches. Further, dark skin would turn hazy."""
MONOCHROME = (2.0, 4.0)
"""The spread of chroma below which a picture is grey or toned, and above which it is in colour."""


@dataclass(frozen=True)
class Grade:
    """Colours are rows of Lab."""

    black: Tensor
    white: Tensor
    """Each as the whole picture shows it, and as the person does."""
    shade: Tensor
    """The chroma that the shadows have been given."""
    skin: Tensor
    has_skin: Tensor
    colourful: Tensor
    """0 for a grey or toned picture, 1 for one in colour."""
    whole: Colours

    @classmethod
    def of(cls, portrait: Portrait, mask: Tensor | None = None) -> "Grade":
        some = (0, slice(None), *(slice(None, None, 1 + side // (SAMPLES + 1)) for side in portrait.lab.shape[2:]))
        shown = (portrait.visible(mask)[some].flatten() > 0.5).nonzero()[:, 0]
        shown = shown if len(shown) else shown.new_zeros(1)
        lab, regions = (values[some].flatten(1).T[shown] for values in (portrait.lab, portrait.regions))
        order = lab[:, 0].argsort(stable=True)
        lab, regions = lab[order], (2 * regions[order] - 1).clamp(min=0)
        # In a toned print, pixels of one lightness have one colour.
        spread = (lab[:, 1:] - lab[:, 1:].roll(1, 0)).square().sum(1).mean().div(2).sqrt()
        colourful = ((spread - MONOCHROME[0]) / (MONOCHROME[1] - MONOCHROME[0])).clamp(0, 1).view(1, 1)
        skin, bare, face = (regions[:, parts].sum(1, keepdim=True) for parts in (_SKIN, _BARE, FACE))
        views = torch.cat([torch.ones_like(skin), 1.001 - regions[:, indices("background")]], dim=1)
        black = _first(lab, views, EXTREME)
        # A figure may have nothing dark on it, but a face has its pupils.
        black[1, 0] = _first(lab, face + 1e-6, EXTREME)[0, 0]
        white = _first((lab - bare * lab.new_tensor([0, *SHINE])).flip(0), views.flip(0), EXTREME)
        has_skin, shade = (skin.sum() / 20).clamp(max=1), _first(lab[:, 1:], face + 1e-9, 10 * EXTREME)
        shade = has_skin * (shade - shade.clamp(*SHADE)) + _agreed(black[:, 1:])
        whole = Colours.of(moments(lab).sum(0, keepdim=True))
        return cls(black, white, shade, skin.T @ lab / skin.sum().clamp(min=1e-6), has_skin, colourful, whole)

    def lent_by(self, reference: Portrait, mask: Tensor) -> "Grade":
        """This grade, changed as far as a selection of the reference can tell.

        Its darkest and lightest are not the picture's black and white, and without a face it shows no cast either.
        """
        if not reference.selects_face(mask):
            return self
        return replace(Grade.of(reference, mask), black=self.black, white=self.white)

    def toning(self, light: Tensor) -> Tensor:
        """The chroma of a grey or toned picture at these lightnesses, and 0 for one in colour."""
        whole = self.whole
        return (1 - self.colourful[..., None]) * (
            whole.chroma[..., None] + whole.tint[..., None] * (light - whole.light)
        )

    def balance(self) -> Tensor:
        """Its white in sRGB, at one lightness."""
        white = torch.cat([torch.full_like(self.colourful, 80), SURE * self.colourful * _agreed(self.white[:, 1:])], 1)
        return from_lab(white).clamp(min=0.2)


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
        exposure = _agreed(((new.white[:, :1] + OFFSET) / (own.white[:, :1] + OFFSET)).log()).exp()
        shade = SURE * (new.colourful * new.shade - own.colourful * new.colourful * own.shade)
        # Blacks that came near a dark complexion would leave it hazy.
        lift = _agreed(new.black - own.black)[:, :1].minimum(
            torch.lerp(own.whole.light, own.skin[:, :1], own.has_skin) / 4
        )
        black = torch.cat([lift, shade], dim=1).clamp(-MOST_LIFT, MOST_LIFT)
        fields = new.balance() / own.balance(), exposure.clamp(MOST_EXPOSURE**-2, MOST_EXPOSURE), black, black * 0
        ends = cls(own, new, 1.0, *(field[..., None] for field in fields))
        # What then still sets the two faces apart is partly the grade's middle tones, and partly their complexions.
        now = ends(from_lab(own.skin)[..., None])
        left, exposed = new.skin[..., None] - now, own.skin[:, :1, None] * ends.exposure
        alike = 1 / (1 + (left[:, :1] / UNLIKE) ** 4)
        light = (exposed - now[:, :1]).clamp(max=0) * (1 - alike) + alike * (left[:, :1] / 4).clamp(
            -MOST_SKIN_LIGHT, MOST_SKIN_LIGHT
        )
        chroma = left[:, 1:] * SURE_OF_SKIN * alike * own.colourful * new.colourful
        middle = torch.cat([light, chroma], dim=1) * own.has_skin * new.has_skin
        return replace(ends, amount=amount, middle=middle)

    @property
    def darkest(self) -> Tensor:
        """The lightness that black comes to."""
        return self(from_lab(self.own.black[:1])[..., None])[0, 0, 0].clamp(max=MOST_LIFT)

    def __call__(self, rgb: Tensor) -> Tensor:
        """The Lab that these colours come to. Their second axis is the channels."""
        own, new, flat = self.own, self.new, rgb.flatten(2)
        lab = to_lab(flat * self.balance)
        light, gain = lab[:, :1], ((new.colourful + 1e-3) / (own.colourful + 1e-3)).clamp(max=1)
        lab = torch.cat([light * self.exposure, gain * (lab[:, 1:] - own.toning(light))], dim=1)
        middle = (light * (100 - light) / (own.skin[0, 0] * (100 - own.skin[0, 0])).clamp(min=1500)).clamp_(0, 1)
        shadow = ((own.black[0, 0] - light) / SHADOWS).clamp_(max=0).exp_()
        lab = lab.addcmul_(shadow, self.black).addcmul_(middle, self.middle)
        lab[:, 1:] += new.toning(lab[:, :1].clamp_(0, 100))
        return (lab if self.amount == 1 else to_lab(flat).lerp(lab, self.amount)).view(rgb.shape)


_SKIN, _BARE = indices("skin"), indices("skin", "ears", "neck")


def _first(values: Tensor, weights: Tensor, share: float) -> Tensor:
    """For each column of weights, the mean of the rows that hold the first `share` of it."""
    weights = weights * (weights.cumsum(0) - weights < share * weights.sum(0))
    return weights.T @ values / weights.sum(0)[:, None]


def _agreed(rows: Tensor) -> Tensor:
    """The lesser of what the whole picture and the person say, or 0 where they disagree."""
    return rows[:1].clamp(rows[1:].clamp(max=0), rows[1:].clamp(min=0))
