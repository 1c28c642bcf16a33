"""A picture's overall grade, apart from what is in it: its cast, its saturation, and its black and white."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..regions.parts import indices
from .curves import Colours, moments
from .portrait import Portrait

NATURAL_SKIN = ((9.0, 11.0), (21.0, 26.0))
"""Under white light, skin of any complexion has its mean (a, b) near the line between these two."""
NATURAL_SLACK = 4.0
MONOCHROME = (2.0, 4.0)
"""The spread of chroma below which a picture is grey or toned, and above which it is in colour."""


@dataclass(frozen=True)
class Grade:
    black: Tensor
    white: Tensor
    colourful: Tensor
    """0 for a grey or toned picture, 1 for one in colour."""
    cast: Tensor
    whole: Colours

    @classmethod
    def of(cls, portrait: Portrait, mask: Tensor | None = None) -> "Grade":
        visible = (2 * portrait.visible(mask) - 1).clamp(min=0)
        skin = visible * portrait.regions[:, indices("skin")]
        sums = portrait.cell_sums(torch.cat([visible, skin], dim=1), moments(portrait.lab)).sum(1)
        whole, face = Colours.of(sums[:1]), Colours.of(sums[1:])
        start, end = portrait.lab.new_tensor(NATURAL_SKIN)
        along = ((face.chroma - start) @ (end - start) / (end - start).square().sum()).clamp(0, 1)
        stray = face.chroma - torch.lerp(start, end, along)
        cast = stray * (1 - NATURAL_SLACK / stray.norm().clamp(min=NATURAL_SLACK)) * sums[1, 0].clamp(max=1)
        # Make-up or paint strays too; a cast is what the whole picture shares with the skin.
        cast = cast.clamp(whole.chroma.clamp(max=0), whole.chroma.clamp(min=0))
        pixels = portrait.lab[0].flatten(1).T[visible.flatten() > 0]
        pixels = pixels[:: 1 + len(pixels) // 10_000] if len(pixels) else pixels.new_zeros(1, 3)
        pixels = pixels[pixels[:, 0].argsort(stable=True)]
        black, white = pixels[len(pixels) // 200, 0], pixels[-1 - len(pixels) // 200, 0]
        # In a toned print, pixels of one lightness have one colour.
        spread = (pixels[:, 1:] - pixels[:, 1:].roll(1, 0)).square().sum(1).mean().div(2).sqrt()
        colourful = ((spread - MONOCHROME[0]) / (MONOCHROME[1] - MONOCHROME[0])).clamp(0, 1).view(1, 1)
        return cls(black, white, colourful, torch.lerp(whole.chroma, cast, colourful), whole)

    def lent_by(self, reference: Portrait, mask: Tensor) -> "Grade":
        """This grade, changed as far as a selection of the reference can tell.

        Its darkest and lightest are not the picture's black and white, and without a face it shows no cast either.
        """
        if not reference.selects_face(mask):
            return self
        return replace(Grade.of(reference, mask), black=self.black, white=self.white)

    def ends(self, new: "Grade") -> tuple[Tensor, Tensor]:
        """Where black and white go: a faded reference lifts the one and a dim one lowers the other."""
        return (new.black - self.black).clamp(min=0), 100 - (self.white - new.white).clamp(min=0)

    def curves(self, new: "Grade", light: Tensor) -> Tensor:
        """For places of this mean lightness: the curves that keep their own colours, under the new grade."""
        black, white = self.ends(new)
        contrast = (white - black) / 100
        gain = ((new.colourful + 1e-3) / (self.colourful + 1e-3)).clamp(max=1)
        tint = (1 - new.colourful) * new.whole.tint * contrast - gain * (1 - self.colourful) * self.whole.tint
        # A lifted black stays in the shadows, or it would lighten dark skin.
        level = torch.hypot(light * white / 100, black * (1 - light / 100))
        shift = new._cast_at(level) - gain * self._cast_at(light)
        columns = [light, level, contrast.view(1, 1), gain, shift, tint, light]
        return torch.cat([column.expand(len(light), -1) for column in columns], dim=1)

    def _cast_at(self, light: Tensor) -> Tensor:
        return self.cast + (1 - self.colourful) * self.whole.tint * (light - self.whole.light)
