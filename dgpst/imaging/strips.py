"""Works on a large picture a few rows at a time. They stay in the CPU's cache, and memory is flat at any size."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import Size, size_of

STRIP_PIXELS = 1 << 17
_MOST_ROWS, _TIMES_ON_CARD = 64, 16


def strips(size: Size, device: torch.device) -> Iterator[slice]:
    step = min(max(1, STRIP_PIXELS // size[1]), _MOST_ROWS) * (1 if device.type == "cpu" else _TIMES_ON_CARD)
    return (slice(top, min(size[0], top + step)) for top in range(0, size[0], step))


def enlarged_rows(values: Tensor, rows: slice, size: Size, cubic: bool = False) -> Tensor:
    """These rows of what `interpolate` gives at this size, bilinear or bicubic. It is new memory."""
    if size == (own := size_of(values)):
        return values[:, :, rows].clone()
    zoom, reach = own[0] / size[0], 1 + cubic
    first, last = (math.floor((row + 0.5) * zoom - 0.5) for row in (rows.start, rows.stop - 1))
    sources = torch.arange(first + 1 - reach, last + 1 + reach, device=values.device)
    near = values.index_select(2, sources.clamp(0, own[0] - 1))
    near = F.interpolate(near, (len(sources), size[1]), mode="bicubic" if cubic else "bilinear")
    places = torch.arange(rows.start, rows.stop, device=values.device).add(0.5).mul_(zoom).sub_(0.5)
    apart = (places[:, None] - sources).abs_().clamp_(max=reach)
    return (_keys(apart) if cubic else 1 - apart) @ near


def _keys(apart: Tensor) -> Tensor:
    """Keys' cubic, as PyTorch has it."""
    return torch.where(apart < 1, (1.25 * apart - 2.25) * apart**2 + 1, -0.75 * (((apart - 5) * apart + 8) * apart - 4))
