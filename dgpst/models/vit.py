"""DINOv2's network, on the weights that transformers saves. Importing that library takes longer than a picture does."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from ..imaging.images import Size
from .devices import resizing_on

PATCH = 14
_HEAD_WIDTH = 64
_EPSILON = 1e-6
_RENAMED = {
    "dinov2.": "",
    "embeddings.patch_embeddings.projection": "patches",
    "embeddings.position_embeddings": "positions",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention.": "",
    "attention.output.dense": "mixed",
    "mlp.": "",
    ".lambda1": "",
}


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, _EPSILON) for _ in range(2))
        self.query, self.key, self.value, self.mixed = (nn.Linear(width, width) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.empty(width)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        query, key, value = (
            layer(normed).unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = x.addcmul(self.mixed(attended), self.layer_scale1)
        return x.addcmul(self.fc2(F.gelu(self.fc1(self.norm2(x)))), self.layer_scale2)


class VisionTransformer(nn.Module):
    def __init__(self, folder: Path) -> None:
        """With the weights in this folder."""
        super().__init__()
        config, weights = json.loads((folder / "config.json").read_bytes()), {}
        for name, weight in load_file(folder / "model.safetensors").items():
            for theirs, ours in _RENAMED.items():
                name = name.replace(theirs, ours)
            weights[name] = weight
        self.folder, self.width = folder, config["hidden_size"]
        with torch.device("meta"):
            self.cls_token = nn.Parameter(torch.empty(1, 1, self.width))
            self.positions = nn.Parameter(torch.empty(1, 1 + (config["image_size"] // PATCH) ** 2, self.width))
            self.patches = nn.Conv2d(3, self.width, PATCH, PATCH)
            self.blocks = nn.ModuleList(_Block(self.width) for _ in range(config["num_hidden_layers"]))
            self.layernorm = nn.LayerNorm(self.width, _EPSILON)
        # A copy, so that the file may be moved or replaced while the network lives.
        self.load_state_dict({name: weights[name].clone() for name in self.state_dict()}, assign=True)

    def forward(self, pixels: Tensor, layers: Sequence[int]) -> Tensor:
        """The patch tokens after these layers, side by side."""
        patches = self.patches(pixels.to(self.positions))
        x = torch.cat([self.cls_token.expand(len(pixels), -1, -1), patches.flatten(2).mT], dim=1)
        x, tapped = x + self._positions((patches.shape[2], patches.shape[3])), []
        for number, block in enumerate(self.blocks, 1):
            x = block(x)
            tapped += [self.layernorm(x[:, 1:])] if number in layers else []
        return torch.cat(tapped, dim=-1)

    def _positions(self, grid: Size) -> Tensor:
        first, rest = self.positions[:, :1], self.positions[:, 1:].float()
        side = round(rest.shape[1] ** 0.5)
        with resizing_on(rest.device):
            rest = F.interpolate(rest.mT.unflatten(2, (side, side)), grid, mode="bicubic")
        return torch.cat([first, rest.flatten(2).mT.to(first)], dim=1)
