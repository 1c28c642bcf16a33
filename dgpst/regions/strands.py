"""The small network that turns a coarse mask into alpha, from the pixels along its edge. tools/strands trains it."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from ..imaging.images import resample, size_of
from ..imaging.smoothing import box, fill

STRANDS_FILE = Path(__file__).with_name("strands.safetensors")
STRAND_ZOOMS = 1.5, 4.0
"""The least and most pixels that it was trained on for each pixel of the coarse mask."""
STRAND_STRIDE = 16
"""Each side of its input is a multiple of this."""


def clues(small: Tensor, mask: Tensor, hair: Tensor, features: Tensor, zoom: float) -> Tensor:
    """All that the network is told besides the pixels, on the coarse grid. First the colours inside and outside."""
    near = box(mask, 3)
    # A thin part has no pixel far from its edge, so its middle counts a little.
    inside, outside = (
        fill(small, ((wide - 0.85) * 8).clamp(0, 1).maximum(0.02 * share**4))
        for wide, share in ((near, mask), (1 - near, 1 - mask))
    )
    shares = torch.cat([mask, box(near, 6), hair, box(hair, 5), box(features, 2)], dim=1)
    return torch.cat([inside, outside, shares, torch.full_like(mask, zoom / STRAND_ZOOMS[1])], dim=1)


def strand_inputs(pixels: Tensor, told: Tensor) -> Tensor:
    """At half the size of `pixels`, from their clues at that size. Colours are taken relative to the two sides'."""
    inside, outside = resample(told[:, :6], size_of(pixels)).split(3, dim=1)
    across, centred = inside - outside, pixels - (inside + outside) / 2
    contrast = across.square().sum(1, keepdim=True)
    along = ((centred * across).sum(1, keepdim=True) / (contrast + 0.003)).clamp(-1.5, 1.5) * 2
    distances = [((pixels - side).square().sum(1, keepdim=True) + 1e-4).log() / 3 + 1.5 for side in (inside, outside)]
    fine = torch.cat([centred / (contrast + 0.03).sqrt() * 2, along, *distances], dim=1)
    whole = F.avg_pool2d(torch.cat([contrast.sqrt(), across.mean(1, keepdim=True)], dim=1), 2)
    return torch.cat([told[:, 6:] * 2 - 1, whole * 2, F.pixel_unshuffle(fine, 2)], dim=1)


class _Residual(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input).relu_()


class StrandNet(nn.Module):
    """A U-Net of four levels."""

    def __init__(self) -> None:
        super().__init__()
        widths = 32, 48, 64, 64
        self.first = nn.Sequential(nn.Conv2d(32, widths[0], 3, padding=1), nn.ReLU(True), _Residual(widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), _Residual(coarse), _Residual(coarse))
            for fine, coarse in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.Sequential(_Residual(width), _Residual(width)) for width in widths[:-1])
        self.last = nn.Conv2d(widths[0], 4, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """Alpha's logits, at twice the size of `inputs`, whose first channel is the mask."""
        levels = [self.first(inputs.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            x = up(levels.pop() + F.interpolate(narrow(x), scale_factor=2.0))
        return F.pixel_shuffle(self.last(x).float() + 3 * inputs[:, :1], 2)


@cache
def strand_net(device: torch.device) -> StrandNet:
    """The bundled one. It takes under 2 MB, and stays on each device that has used it."""
    with torch.device("meta"):
        net = StrandNet()
    net.load_state_dict({name: value.float() for name, value in load_file(STRANDS_FILE).items()}, assign=True)
    return net.requires_grad_(False).to(device)
