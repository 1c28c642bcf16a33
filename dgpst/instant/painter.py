"""Gives the pixels of one person's parts their new colours: graded, and then under each part's curves."""

import torch
from torch import Tensor

from ..imaging.colour import from_lab
from . import curves, fields, palette
from .curves import GAIN, LEVEL, PIVOT, SHIFT
from .face import Patterns
from .grade import Regrade
from .policy import POLICIES
from .rules import Rules


class Painter:
    """Pixels are (1, 3, count), and their places are rows and columns of the person's regions."""

    def __init__(self, graded: Regrade, rules: Rules, patterns: Patterns | None, mask: Tensor | None) -> None:
        self._graded, self._rules, self._patterns = graded, rules, patterns
        self.decided = {_painted_as(part): one for part, one in rules.treatments(mask).items()}
        self._fields = {part: fields.spread(one, rules.content, part) for part, one in self.decided.items()}
        self._bends: dict[str, Tensor] = {}
        for part in self.decided:
            if (POLICIES[part].layer != "skin" or POLICIES[part].on_the_face) and rules.taking[part]:
                self._settle(part, *rules.content.sampled(part, None if part == "skin" else mask))

    def __call__(self, part: str, colours: Tensor, places: Tensor) -> Tensor:
        lab, part = self._graded(colours), _painted_as(part)
        if part in self.decided:
            lab = self._under(self._curves(part, places), part, lab)
        if part in self._bends:
            lab[:, 1:] += palette.at(self._bends[part], lab[:, :1])
        return from_lab(lab)

    def _settle(self, part: str, lab: Tensor, weights: Tensor, places: Tensor) -> None:
        """Tries the curves on a sample. Their bends move the part's mean, and this moves it back."""
        found, rules = self._curves(part, places), self._rules
        light = lab[:, :1] + found[:, [LEVEL]] - found[:, [PIVOT]]
        meant = torch.cat([light, found[:, SHIFT] + found[:, [GAIN]] * lab[:, 1:]], dim=1)
        missed = ((meant - self._under(found, part, lab)) @ weights / weights.sum().clamp(min=1))[..., None]
        self._fields[part] = curves.shifted(self._fields[part], missed[..., None])
        if POLICIES[part].bends and not rules.lender.as_one:
            ours = palette.palette(self._under(curves.shifted(found, missed), part, lab), weights)
            theirs = palette.palette(*rules.lender.measured.sampled(part, rules.lender.mask)[:2])
            # Part of the way there, the reference's colours at our lightnesses are not the ones wanted.
            self._bends[part] = (self.decided[part].lent * rules.taking[part]) ** 4 * palette.missing(ours, theirs)

    def _curves(self, part: str, places: Tensor) -> Tensor:
        found = fields.read(self._fields[part], self._rules.content, places)
        if self._patterns and POLICIES[part].on_the_face and (theirs := self._rules.lender.of_part(part)):
            return curves.with_pattern(found, self._patterns.at(part, places) * self.decided[part].lent, theirs.mean[0])
        return found

    def _under(self, found: Tensor, part: str, lab: Tensor) -> Tensor:
        policy = POLICIES[part]
        after = curves.applied(found, lab, self._rules.black, is_backdrop=policy.layer == "backdrop")
        if policy.tones and not self._rules.lender.as_one:
            lighter = ((lab[:, :1] - self.decided[part].sites.usual) / policy.tones).clamp_(min=0)
            white = torch.exp(-lab[:, 1:].square().sum(1, keepdim=True) / (3 * curves.FAINT_CHROMA) ** 2)
            after[:, 1:] = after[:, 1:].lerp(lab[:, 1:], white * (1 - torch.exp(-(lighter**4))))
        return after


def _painted_as(part: str) -> str:
    return "skin" if part == "neck" else part
