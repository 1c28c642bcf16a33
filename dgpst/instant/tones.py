"""The space that parts are painted in. Adding to a tone is like light or dye: black stays dark, and white light.

The first channel is the logit of lightness. The other two are Lab's chroma, over the room that this lightness has
for colour. Around middle grey, one step is one of Lab.
"""

import torch
from torch import Tensor

BELOW_BLACK, ABOVE_WHITE = 2.5, 12.0
"""Where the scale ends, in lightness. Nearer ends would hold black and white more firmly, and amplify their noise."""
_WHOLE = 100 + BELOW_BLACK + ABOVE_WHITE
_UNIT = _WHOLE / 4


def to_tones(lab: Tensor) -> Tensor:
    share = (lab[:, :1] + BELOW_BLACK) / _WHOLE
    return torch.cat([_UNIT * share.logit(), lab[:, 1:] / _room(share)], dim=1)


def from_tones(tones: Tensor) -> Tensor:
    share = (tones[:, :1] / _UNIT).sigmoid()
    return torch.cat([_WHOLE * share - BELOW_BLACK, tones[:, 1:] * _room(share)], dim=1)


def steps_at(tone: Tensor) -> Tensor:
    """How much Lab one step is at this tone."""
    return _room((tone / _UNIT).sigmoid())


def _room(share: Tensor) -> Tensor:
    return 4 * share * (1 - share)
