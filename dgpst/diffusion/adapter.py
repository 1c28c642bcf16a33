"""Image prompts through decoupled cross-attention (Eq. 9). The semantic and style adapters are two instances."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..imaging.images import check_each
from ..models.identify import PROMPT_LAYERS
from ..models.sources import CLIP_SOURCE
from .kernels import attention

ATTENTION_LAYERS = tuple(range(1, 2 * PROMPT_LAYERS, 2))
"""SD 1.5's cross-attention layers by diffusers' processor index: down, then up, then the middle block."""


@dataclass(frozen=True)
class ImagePrompt:
    """Keys and values of every layer. They depend on the picture alone, so they are computed once."""

    keys: Mapping[int, Tensor]
    values: Mapping[int, Tensor]
    strength: float = 1.0
    """Lambda in Eq. 9."""

    def __len__(self) -> int:
        return len(self.keys[ATTENTION_LAYERS[0]])

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> "ImagePrompt":
        keys, values = ({n: t.to(device, dtype) for n, t in side.items()} for side in (self.keys, self.values))
        return replace(self, keys=keys, values=values)

    def attend(self, layer: int, query: Tensor, heads: int) -> Tensor:
        """The image term of Eq. 9 for a projected query, shaped (batch, positions, width)."""
        check_each(len(self), "style pictures", len(query))
        return self.strength * attention(query, self.keys[layer], self.values[layer], heads)


class Adapter(nn.Module):
    """Projects CLIP's penultimate tokens, then gives each cross-attention layer its keys and values."""

    def __init__(self, weights: Mapping[str, Tensor], ops: Any = nn) -> None:
        """Sized to fit `weights`, which are not loaded here. `ops` lets a host supply its own layers."""
        super().__init__()
        hidden, self.clip_width = weights["proj.0.weight"].shape
        self.width = width = len(weights["proj.2.weight"])
        self.proj = nn.Sequential(
            ops.Linear(self.clip_width, hidden), nn.GELU(), ops.Linear(hidden, width), ops.LayerNorm(width)
        )
        self.to_k, self.to_v = (
            nn.ModuleDict(
                {str(n): ops.Linear(width, len(weights[f"to_k.{n}.weight"]), bias=False) for n in ATTENTION_LAYERS}
            )
            for _ in "kv"
        )

    def check_clip_width(self, width: int) -> None:
        if width != self.clip_width:
            raise InputError(
                f"This CLIP vision model is {width} wide, but the DGPST adapters need {self.clip_width}: "
                f"use CLIP ViT-H/14 from {CLIP_SOURCE}."
            )

    def tokens(self, clip_hidden: Tensor) -> Tensor:
        self.check_clip_width(clip_hidden.shape[-1])
        return self.proj(clip_hidden)

    def prompt(self, tokens: Tensor) -> ImagePrompt:
        keys, values = ({n: side[str(n)](tokens) for n in ATTENTION_LAYERS} for side in (self.to_k, self.to_v))
        return ImagePrompt(keys, values)

    def forward(self, clip_hidden: Tensor, content_hidden: Tensor | None = None, gamma: float = 1.0) -> ImagePrompt:
        """The prompt for a picture; with `content_hidden`, moved from the content's tokens by gamma (Eq. 12)."""
        tokens = self.tokens(clip_hidden)
        if content_hidden is not None:
            tokens = torch.lerp(self.tokens(content_hidden), tokens, gamma)
        return self.prompt(tokens)
