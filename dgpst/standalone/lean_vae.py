"""diffusers' VAE a few rows at a time, for a CPU. Unlike tiles, this gives the whole picture's result."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging.strips import strips

_CHANNELS_TO_A_PIXEL = 32
"""A strip is as large as one of a picture with so many channels."""


def make_lean(vae: Any) -> None:
    """In place. It then holds two layers' outputs at a time, and not six."""
    for half in (vae.encoder, vae.decoder):
        half.conv_out = _Normed(half.conv_norm_out, half.conv_out)
        half.conv_norm_out = half.conv_act = nn.Identity()
    for block in (*vae.encoder.down_blocks, *vae.decoder.up_blocks):
        block.resnets = nn.ModuleList(map(_Residual, block.resnets))
    for block in vae.decoder.up_blocks:
        block.upsamplers = nn.ModuleList(_Enlarging(one.conv) for one in block.upsamplers or ())


class _ByStrips(nn.Module):
    """A 3x3 convolution of something that is made from the input row by row."""

    zoom = 1

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        conv.padding = (0, 1)
        self.conv, self.channels = conv, conv.out_channels

    def prepare(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        raise NotImplementedError

    def parts(self, x: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """The result's rows, strip by strip."""
        prepared, zoom = self.prepare(x), self.zoom
        for rows in _strips(x, zoom**2):
            above, below = int(rows.start > 0), int(rows.stop < x.shape[2])
            part = prepared(x[:, :, rows.start - above : rows.stop + below])
            # One row beyond the strip on either side, which past the picture's edge is zeros.
            part = F.pad(part, (0, 0, 1 - zoom * above, 1 - zoom * below))
            yield slice(zoom * rows.start, zoom * rows.stop), self.conv(part)

    def forward(self, x: Tensor) -> Tensor:
        result = _empty(x, self.channels, self.zoom)
        for rows, part in self.parts(x):
            result[:, :, rows] = part
        return result


class _Enlarging(_ByStrips):
    zoom = 2

    def prepare(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda part: F.interpolate(part, scale_factor=self.zoom)


class _Normed(_ByStrips):
    """Group norm and SiLU come first."""

    def __init__(self, norm: nn.GroupNorm, conv: nn.Conv2d) -> None:
        super().__init__(conv)
        self.norm = norm

    def prepare(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        norm, parts = self.norm, (x[:, :, rows].float() for rows in _strips(x))
        sums = torch.stack([torch.stack([part.sum((2, 3)), part.square().sum((2, 3))]) for part in parts]).double()
        groups = sums.sum(0).unflatten(2, (norm.num_groups, -1)) / x[0, 0].numel()
        mean, square = groups.mean(3, keepdim=True).expand_as(groups).flatten(2)
        scale = norm.weight * ((square - mean**2).clamp(min=0) + norm.eps).rsqrt()
        scale, shift = (t.float()[..., None, None] for t in (scale, norm.bias - mean * scale))
        return lambda part: F.silu((part * scale).add_(shift), inplace=True)


class _Residual(nn.Module):
    """It writes over its input, where that has room."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.first, self.second = _Normed(block.norm1, block.conv1), _Normed(block.norm2, block.conv2)
        self.shortcut = block.conv_shortcut or nn.Identity()

    def forward(self, x: Tensor, temb: None = None) -> Tensor:
        channels = self.second.channels
        result = x[:, :channels] if channels <= x.shape[1] else _empty(x, channels)
        for rows, part in self.second.parts(self.first(x)):
            result[:, :, rows] = part.add_(self.shortcut(x[:, :, rows]))
        return result


def _strips(x: Tensor, growth: int = 1) -> Iterator[slice]:
    return strips((x.shape[2], max(1, growth * x.shape[1] * x.shape[3] // _CHANNELS_TO_A_PIXEL)), x.device)


def _empty(x: Tensor, channels: int, zoom: int = 1) -> Tensor:
    return x.new_empty(len(x), zoom * x.shape[2], zoom * x.shape[3], channels).movedim(-1, 1)
