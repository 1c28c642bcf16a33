"""Black bars around a letterboxed picture, which are no part of it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import size_of

BLACK = 0.05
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
    if planes[:, [0, -1]].max() > BLACK:
        return whole
    lit = (planes.amax(0) > BLACK).float().mean(1)
    # JPEG rings a little into a bar.
    lines = (lit > 0.1).nonzero()[:, 0].tolist()
    if not lines:
        return whole
    start, stop, length = lines[0], lines[-1] + 1, len(lit)
    paired = abs(start - (length - stop)) <= 0.02 * length + 1
    straight = min(lit[start : start + 2].max(), lit[max(0, stop - 2) : stop].max()) > 0.4
    return slice(start, stop) if paired and straight else whole
