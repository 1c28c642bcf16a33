"""The light and the make-up on a face. They are taken off the content's, and the reference's are put in their place."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import at_places, size_of
from ..regions.landmarks import Landmarks
from .curves import SLIGHT, USUAL, clear
from .face_frame import FaceFrame, bell, mean
from .policy import Taking
from .portrait import Portrait

APPLES, HOLLOWS = ((50,), (280,)), ((50, 132, 234), (280, 361, 454))
LIDS = (161, 157, 30, 28, 388, 384, 260, 258)
MUZZLE = (4, 2, 129, 358, 0, 61, 291, 17, 152, 149, 378)
"""Landmarks. The last two tell nothing of the light: their shade is make-up, or that of a nose or a stubble."""
FEATURE, LID, OUTLINE = 0.18, 0.15, 0.03
"""Reaches, in spans: of a cheek and of the muzzle; of a lid; and of the lips' rim."""
LIT = 1.6
"""How far from the nose the face's light reaches."""
HARDEST = 40.0
"""The most that light changes a tone."""
DARKENING, CONTOUR = 0.5, 8.0
"""Blush darkens by this much as it reddens. So many steps more are contour, and the rest is the face's shape."""
OWN_GLOW = 0.75
LIGHTER_LIDS = 0.35
"""How much is taken of lids that are lighter than ours, since it lightens the lashes too."""
MIRRORED_AT = 0.4
"""Our side light is clear if it is more than slight, or this share of the reference's."""
_SIDE, _LIGHT, _CHEEKS, _LIPS = 1, slice(0, 2), slice(2, 4), slice(4, 5)


@dataclass(frozen=True)
class Pattern:
    """One face's, as amounts of a few shapes. Freer ones would take in a fringe, a stubble or the shade of a hand."""

    marks: Landmarks
    shapes: Tensor
    """(1, shapes, height, width): top light, side light, two of blush, the lips' rim."""
    amounts: Tensor
    """A row of tones for each shape."""
    seen: Tensor
    """For each, how far it shows."""
    lids: Tensor
    """Their share of each pixel. They alone are free in shape."""
    bare: Tensor
    """The skin that has neither eye shadow nor the shade of hair on it."""
    rest: Tensor
    """What the shapes leave unexplained, as light and its chroma, times how clearly skin shows; and that weight."""

    @classmethod
    def of(cls, portrait: Portrait, tones: Tensor, marks: Landmarks, mask: Tensor | None) -> "Pattern":
        frame, share, shown = FaceFrame(marks, tones), portrait.share, portrait.visible(mask)
        skin, lids = share("skin") ** 2, frame.zone(LIDS, LID)

        def clear_of(*parts: str) -> Tensor:
            """They throw shadows, which are theirs."""
            return skin * (1 - 2 * frame.blurred(share(*parts), 2 * OUTLINE)).clamp(min=0) ** 2

        bare = clear_of("hair", "hat", "glasses") * (1 - lids)
        plain = shown * bare * (1 - frame.zone(MUZZLE, FEATURE))
        cheeks = (sum(frame.spot(one, FEATURE) for one in pair) * share("skin") for pair in (APPLES, HOLLOWS))
        shapes = torch.cat([_light(frame), *cheeks], dim=1)
        light, seen = frame.fitted(shapes, tones[:, :1], plain)
        # Colour that changes down the face is not top light, but a flushed forehead or a stubble.
        amounts = torch.cat([light, F.pad(frame.fitted(shapes[:, 1:], tones[:, 1:], plain)[0], (0, 0, 1, 0))], dim=1)
        rest = tones - _drawn(shapes, amounts)

        mouth = frame.blurred(share("lips", "teeth", "mouth"), OUTLINE)
        rim = 4 * mouth * (1 - mouth)
        outline, rim_seen = frame.fitted(rim, rest, lips := share("lips") ** 2 * shown)
        rim = (rim - mean(rim, lips)) * share("lips")
        tone, chroma = (rest - mean(rest, shown * bare)).split([1, 2], dim=1)
        # Creases and lashes are the person's own. They are blurred as light, or a black lash would turn to soot.
        light = (tone / USUAL).exp()
        rest = torch.cat([light, light * chroma, torch.ones_like(light)], dim=1) * shown * clear_of("glasses")
        rest = frame.blurred(rest, OUTLINE / 2)
        together = torch.cat([shapes, rim], dim=1), torch.cat([amounts, outline]), torch.cat([seen, rim_seen])
        return cls(marks, *together, lids * share("skin"), bare, rest)

    @cached_property
    def drawn(self) -> Tensor:
        """As tones of the skin's layer."""
        return _drawn(self.shapes, self.amounts)

    def mirroring(self, other: "Pattern") -> Tensor:
        """1 if we are clearly lit from the other side than it is. By degrees, so that like pictures agree."""
        own_side, side = (x.amounts[_SIDE] for x in (self, other))
        against = -own_side @ F.normalize(side, dim=0) / (MIRRORED_AT * side.norm() + 1e-3).clamp(max=SLIGHT)
        return (4 * (against - 1)).clamp(0, 1)

    def towards(
        self, other: "Pattern", mirroring: Tensor, taking: Taking, takes_light: bool, fading: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Its own tones, and what is taken of the other's. That goes on top of its own, times `fading`."""
        left = self.amounts * fading
        change = other.amounts - left
        change[_SIDE] -= 2 * other.amounts[_SIDE] * mirroring
        change *= other.seen
        # Faint colours from side to side are those of the skin, and not of gels.
        change[_SIDE, 1:] *= clear(change[_SIDE, 1:])
        # What is both redder and yellower is the skin's own colour where it catches the light.
        change[_CHEEKS, 1:] -= change[_CHEEKS, 1:].amin(1, keepdim=True).clamp(min=0) * OWN_GLOW
        # Blush is red, and only our own can be taken off. Any other colour would be a grey or sallow patch.
        red = change[_CHEEKS, 1].maximum(-left[_CHEEKS, 1].clamp(min=0) - SLIGHT / 2)
        change[_CHEEKS, 1:] = torch.stack([red, change[_CHEEKS, 2].clamp(-red.abs(), red.abs())], dim=1)
        blush = -DARKENING * change[_CHEEKS, 1]
        change[_CHEEKS, 0] = blush + _within(change[_CHEEKS, 0] - blush, CONTOUR)
        light, cheeks, lips = (_drawn(self.shapes[:, some], change[some]) for some in (_LIGHT, _CHEEKS, _LIPS))
        own_lids, lids = self._shadow(other, fading).chunk(2, dim=1)
        taken = takes_light * taking["shading"] * _within(light, HARDEST)
        taken += taking["cheeks"] * cheeks + taking["lips"] * lips + taking["lids"] * lids
        return self.drawn + own_lids, taken

    def _shadow(self, other: "Pattern", fading: Tensor) -> Tensor:
        """Our lids' tones, and the change to their twins'. Make-up is the same on both, so they are averaged."""
        rows, columns = (places := (self.lids[0, 0] > 1e-3).nonzero()).T

        def read(face: Pattern) -> tuple[Tensor, Tensor]:
            twins = (self.marks.twins(places + 0.5, way) for way in (face.marks, face.marks.mirrored()))
            both = torch.stack([at_places(face.rest, there) * trust for there, trust in twins]).sum(0)
            light, chroma, weight = both.split([1, 2, 1], dim=1)
            light = light + 1e-6
            return torch.cat([USUAL * (light / (weight + 1e-6)).log(), chroma / light], dim=1), weight

        (ours, own_weight), (theirs, weight) = read(self), read(other)
        change = theirs - ours * fading[:, None]
        change[:, 0] -= change[:, 0].clamp(min=0) * (1 - LIGHTER_LIDS)
        shown = (4 * weight.minimum(own_weight)).clamp(max=1) * self.lids[0, 0, rows, columns]
        # Bare lids differ a little too, but only in their shape.
        change *= clear((change * shown).norm() / shown.norm().clamp(min=1))
        result = shown.new_zeros(1, 6, *size_of(self.lids))
        result[:, :, rows, columns] = torch.cat([ours, change], dim=1) * shown
        return result


def _light(frame: FaceFrame) -> Tensor:
    across, down = frame.across, frame.down
    top = (down / (2 * FEATURE)).tanh() * bell(down.clamp(min=0) ** 4)
    shapes = torch.cat([top, (across / (2 * FEATURE)).tanh()], dim=1)
    return shapes * bell(((across.square() + down.square()) / LIT**2).square())


def _within(values: Tensor, most: float) -> Tensor:
    return most * (values / most).tanh()


def _drawn(shapes: Tensor, amounts: Tensor) -> Tensor:
    return (amounts.T @ shapes[0].flatten(1)).view(1, 3, *size_of(shapes))
