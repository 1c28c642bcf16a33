"""Gives the pixels of one person's parts their new colours: graded, and then under each part's curves."""

import torch
from torch import Tensor

from ..imaging.colour import from_lab
from ..imaging.images import at_places
from ..imaging.smoothing import box
from ..imaging.tensors import constant
from . import curves, fields
from .curves import GAIN, LEVEL, PIVOT, USUAL
from .decision import Decision
from .face_frame import mean
from .policy import POLICIES
from .tones import from_tones, to_tones

ROOTS = 0.06
"""How far they reach, in sides of the face."""
COLLAR = 40.0
"""What has no colour, and is this many steps lighter than most of its part, is white."""


class Painter:
    """Pixels are (1, 3, count), and their places are rows and columns of the person's regions."""

    def __init__(self, decision: Decision) -> None:
        self._decision, self._graded, self._patterns = decision, decision.graded, decision.patterns
        self.decided = decision.treatments
        self._fields = {part: fields.spread(one, decision.content, part) for part, one in self.decided.items()}

    def __call__(self, part: str, colours: Tensor, plain: Tensor, places: Tensor) -> Tensor:
        """`plain` is what is painted of the colours. The rest of them gets no stronger."""
        inside, kept = plain.clamp(0, 1), self._graded.saturation
        own, new = self._pattern(part, places)
        tones = to_tones(self._graded(inside)) - own
        if isinstance(new, Tensor) and (skin := self.decided.get("skin")):
            # More light leaves lashes and brows dark.
            far = (skin.curves[0, PIVOT] - USUAL / 2 - tones[:, :1]).clamp_(min=0).square_()
            new[:, :1] -= (new - own)[:, :1].clamp(min=0) * far / (far + USUAL**2)
        if part in self.decided:
            found = fields.read(self._fields[part], self._decision.content, places)
            if (patches := self._decision.patches.get(part)) is not None:
                tones[:, 1:] -= fields.read(patches, self._decision.content, places)
            if POLICIES[part].has_roots:
                found = self._rooted(found, part, tones, places)
            tones, kept = self._under(found, part, tones), kept * found[:, GAIN, None]
        # Un-mixing may leave a colour beyond sRGB. What lies beyond fades as the rest of its tint does.
        beyond = colours - inside
        lab = from_tones(tones + new)
        chroma = lab[:, 1:].clone()
        for lender, share in self._decision.toning:
            if toned := share * lender.toned[part] * self._decision.taking["grade"]:
                lab[:, 1:] += toned * (lender.grade.chroma_at(lab[:, :1]) - chroma)
        return from_lab(lab) + beyond.mean(1, keepdim=True).lerp(beyond, kept)

    def _pattern(self, part: str, places: Tensor) -> tuple[Tensor | float, Tensor | float]:
        if self._patterns is None or POLICIES[part].layer != "skin":
            return 0.0, 0.0
        own, new = at_places(self._patterns, places).chunk(2, dim=1)
        if part == "neck":
            # Beyond the face's light it still takes what that does to the face as a whole.
            face, neck = (mean(self._patterns, self._decision.content.of_part(one))[..., 0] for one in ("skin", "neck"))
            before, after = (face - neck).chunk(2, dim=1)
            new[:, :1] += self._decision.taking["shading"] * (after - before)[:, :1]
        lit = constant(POLICIES[part].lit, own)[:, None]
        return own * lit, new * lit

    def _rooted(self, found: Tensor, part: str, tones: Tensor, places: Tensor) -> Tensor:
        """Or the shade along a hairline would turn to a pale band, and that between locks to fog."""
        portrait, found = self._decision.content.portrait, found.expand(-1, -1, len(places)).clone()
        reach = round(ROOTS * portrait.face_side)
        near = at_places(box(box(portrait.share("skin"), reach), reach), places)[:, 0]
        beyond_skin = found[:, LEVEL] - found[:, PIVOT]
        if skin := self.decided.get("skin"):
            beyond_skin -= self._decision.taking[part] * (skin.curves[0, LEVEL] - skin.curves[0, PIVOT])
        deep = (found[:, PIVOT].clamp(max=-2 * USUAL) - tones[:, 0] - USUAL / 2) / (2 * USUAL)
        found[:, LEVEL] -= beyond_skin.clamp(min=0) * deep.maximum(2 * near).clamp(max=1)
        return found

    def _under(self, found: Tensor, part: str, tones: Tensor) -> Tensor:
        after = curves.applied(found, tones)
        if POLICIES[part].keeps_white and not self._decision.as_one:
            lighter = ((tones[:, :1] - self.decided[part].sites.usual) / COLLAR).clamp_(min=0)
            white = torch.exp(-tones[:, 1:].square().sum(1, keepdim=True) / (COLLAR / 2) ** 2)
            held = torch.cat([tones[:, :1].maximum(after[:, :1]), tones[:, 1:]], dim=1)
            after = after.lerp(held, white * (1 - torch.exp(-(lighter**4))))
        return after
