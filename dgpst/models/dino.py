"""DINOv2 features. transformers is imported on load, because it takes seconds."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError, UnusableModelError, note
from ..imaging.images import Size, normalise, resize, scaled, size_of
from ..settings import DINOV2, Precision
from .devices import compute_dtype, resizing_on
from .hub import IMAGENET_MEAN, IMAGENET_STD, pretrained

PATCH = 14
WIDTH = 384
CELLS = 1024
"""Every picture is seen as about this many patches, whatever its size and shape."""
FEATURE_LAYERS = (6, 9, 12)


def grid_for(size: Size, cells: int) -> Size:
    rows, columns = scaled(size, (cells / (size[0] * size[1])) ** 0.5)
    return min(rows, cells), min(columns, cells)


class Dino(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    @classmethod
    def load(cls, source: str | Path, device: torch.device, precision: Precision = "auto") -> "Dino":
        """From a folder or by name, in the type that suits `device`. The network stays on the CPU."""
        from transformers import Dinov2Model

        network = pretrained(Dinov2Model, source, DINOV2)
        if (width := network.config.hidden_size) != WIDTH:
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
                    f"delete {self.network.name_or_path} and get it again from huggingface.co/{DINOV2}."
                )
            note("DINOv2 gave NaN in half precision on this device, so it runs in fp32.")
        return tokens.transpose(1, 2).unflatten(2, (rows, columns))

    def _tokens(self, pixels: Tensor) -> Tensor:
        network = self.network
        with resizing_on(network.device):
            hidden = network(pixels.to(network.device, network.dtype), output_hidden_states=True).hidden_states
        return torch.cat([network.layernorm(hidden[layer][:, 1:]) for layer in FEATURE_LAYERS], dim=-1).float()

    def last_layer(self, image: Tensor) -> Tensor:
        return self(image)[:, -WIDTH:]
