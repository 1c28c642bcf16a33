"""The small network that carries the exemplars' labels to a picture, through its DINOv2 features."""

from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..models.dino import FEATURE_LAYERS, WIDTH
from .parts import CHANNELS

HEAD_FILE = Path(__file__).with_name("head.safetensors")
PIXELS_PER_CELL = 8


def _convolutions(*widths: int, dilation: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [
            nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, padding_mode="replicate"),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers)


def _enlarged(x: Tensor, by: int) -> Tensor:
    return F.interpolate(x, scale_factor=by, mode="bilinear")


class RegionHead(nn.Module):
    """A linear read-out says which part each patch is; convolutions on the pixels then place the borders."""

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Conv2d(WIDTH * len(FEATURE_LAYERS), len(CHANNELS) + 20, 1)
        self.fine_pixels = _convolutions(3, 16)
        self.half_pixels = _convolutions(16, 16)
        self.half_size = nn.Sequential(_convolutions(len(CHANNELS) + 36, 32), _convolutions(32, 32, 32, dilation=2))
        self.narrow = nn.Conv2d(32, 16, 1)
        self.full_size = nn.Sequential(_convolutions(32, 16), nn.Conv2d(16, len(CHANNELS), 1))

    def forward(self, features: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """The parts' logits for each pixel of `image`, PIXELS_PER_CELL times the grid, and for each patch."""
        read = self.read(features)
        patches, rest = read.split([len(CHANNELS), read.shape[1] - len(CHANNELS)], dim=1)
        fine = self.fine_pixels(image * 4 - 2)
        coarse = _enlarged(torch.cat([patches.softmax(1) * 4, rest], dim=1), PIXELS_PER_CELL // 2)
        half = self.half_size(torch.cat([coarse, self.half_pixels(F.avg_pool2d(fine, 2))], dim=1))
        borders = self.full_size(torch.cat([_enlarged(self.narrow(half), 2), fine], dim=1))
        return borders + _enlarged(patches, PIXELS_PER_CELL), patches
