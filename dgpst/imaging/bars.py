"""Black bars around a letterboxed picture, which are no part of it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .images import size_of

BLACK = 0.08
"""Video's black is 16 of 255."""
_LIT = 0.05
"""Above the bars' black, as a share of the picture's brightest."""
_SAMPLES = 256


def inside_bars(image: Tensor) -> tuple[slice, slice]:
    """The rows and columns of one picture that lie between its bars."""
    rows = _between(image[0, :3])
    return rows, _between(image[0, :3, rows].mT)


def without_bars(image: Tensor) -> Tensor:
    """One picture, with any bars transparent."""
    inside = inside_bars(image)
    if size_of(image[..., inside[0], inside[1]]) == size_of(image):
        return image
    opaque = F.pad(image, (0, 0, 0, 0, 0, 4 - image.shape[1]), value=1)
    alpha = torch.zeros_like(opaque[:, 3:])
    alpha[..., inside[0], inside[1]] = opaque[:, 3:, inside[0], inside[1]]
    return torch.cat([opaque[:, :3], alpha], dim=1)


def _between(planes: Tensor) -> slice:
    """Bars come in pairs of about one thickness and end in a straight edge. A black backdrop does neither."""
    whole, planes = slice(0, planes.shape[1]), planes[..., :: 1 + planes.shape[2] // _SAMPLES]
    if (outermost := planes[:, [0, -1]]).max() > BLACK:
        return whole
    lit = (planes.amax(0) > outermost.median() + _LIT * planes.max()).float().mean(1)
    # JPEG rings a little into a bar.
    lines = (lit > 0.1).nonzero()[:, 0].tolist()
    if not lines:
        return whole
    # A subtitle may make one bar seem thinner.
    thickness = max(lines[0], len(lit) - 1 - lines[-1])
    before, after = _bar(lit, thickness), _bar(lit.flip(0), thickness)
    return slice(before, len(lit) - after) if before and after and before + after < len(lit) else whole


def _bar(lit: Tensor, about: int) -> int:
    """How many of the first lines are a bar of about this thickness, given the share of each line that is lit."""
    slack = 1 + len(lit) // 50
    for end in range(max(1, about - slack), min(about + slack + 1, len(lit))):
        if lit[end - 1] <= 0.1 < lit[end] and lit[end : end + 2].max() > 0.4 and lit[:end].mean() < 0.2:
            return end
    return 0


def keep_bars(original: Tensor, result: Tensor, inside: tuple[slice, slice] | None = None) -> None:
    """Copy one picture's bars, if it has any, into `result`."""
    down, across = inside or inside_bars(original)
    for bar in (np.s_[: down.start, :], np.s_[down.stop :, :], np.s_[:, : across.start], np.s_[:, across.stop :]):
        result[..., bar[0], bar[1]] = original[..., bar[0], bar[1]]
