"""DINOv2 features."""

from pathlib import Path

import torch
from torch import Tensor, nn

from ..errors import InputError, UnusableModelError, note
from ..imaging.images import Size, normalise, resize, scaled, size_of
from ..settings import DINOV2, Precision
from .devices import compute_dtype
from .hub import IMAGENET_MEAN, IMAGENET_STD, sound_copy
from .vit import PATCH, VisionTransformer

WIDTH = 384
CELLS = 1024
"""Every picture is seen as about this many patches, whatever its size and shape."""
FEATURE_LAYERS = (6, 9, 12)


def grid_for(size: Size, cells: int) -> Size:
    rows, columns = scaled(size, (cells / (size[0] * size[1])) ** 0.5)
    return min(rows, cells), min(columns, cells)


class Dino(nn.Module):
    def __init__(self, network: VisionTransformer) -> None:
        super().__init__()
        self.network = network

    @property
    def device(self) -> torch.device:
        return self.network.positions.device

    @property
    def dtype(self) -> torch.dtype:
        return self.network.positions.dtype

    @classmethod
    def load(cls, source: str | Path, device: torch.device, precision: Precision = "auto") -> "Dino":
        """From a folder or by name, in the type that suits `device`. The network stays on the CPU."""
        network = sound_copy(VisionTransformer, "Dinov2Model", source, DINOV2)
        if (width := network.width) != WIDTH:
            raise InputError(f"{source} is a {width}-wide DINOv2; the small one is needed, huggingface.co/{DINOV2}.")
        return cls(network.to(compute_dtype(device, precision)))

    def forward(self, image: Tensor, cells: int | None = None) -> Tensor:
        """The patch tokens of FEATURE_LAYERS side by side, as a BCHW grid on the network's device."""
        rows, columns = grid_for(size_of(image), cells or CELLS)
        pixels = normalise(resize(image[:, :3], (rows * PATCH, columns * PATCH)), IMAGENET_MEAN, IMAGENET_STD)
        tokens = self._tokens(pixels)
        if not tokens.isfinite().all():
            # Some cards overflow in half precision.
            self.network.float()
            if not (tokens := self._tokens(pixels)).isfinite().all():
                raise UnusableModelError(
                    f"DINOv2 gives NaN even in fp32, so its files or this device are faulty; "
                    f"delete {self.network.folder} and get it again from huggingface.co/{DINOV2}."
                )
            note("DINOv2 gave NaN in half precision on this device, so it runs in fp32.")
        return tokens.transpose(1, 2).unflatten(2, (rows, columns))

    def _tokens(self, pixels: Tensor) -> Tensor:
        return self.network(pixels, FEATURE_LAYERS).float()

    def last_layer(self, image: Tensor) -> Tensor:
        return self(image)[:, -WIDTH:]
