"""Regions from a SegFormer face parser, in place of the built-in ones."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError, finite
from ..files.labels import LABEL_COUNT
from ..imaging.images import hide, normalise, resample, resize
from ..models.hub import IMAGENET_MEAN, IMAGENET_STD, pretrained
from .parts import CHANNELS

NAME = "jonathandinu/face-parsing"
SIDE = 512


class FaceParser(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    @classmethod
    def load(cls, source: str | Path = NAME) -> "FaceParser":
        """By name or from a folder. The named one is for non-commercial research and education only."""
        from transformers import SegformerForSemanticSegmentation

        network = pretrained(SegformerForSemanticSegmentation, source, NAME)
        if network.config.num_labels != LABEL_COUNT:
            raise InputError(
                f"{source} has {network.config.num_labels} labels; "
                f"a face parser with CelebAMask-HQ's {LABEL_COUNT} is needed, such as huggingface.co/{NAME}."
            )
        return cls(network)

    def forward(self, image: Tensor) -> Tensor:
        """Each part's share of each pixel, on a square grid over the whole picture."""
        pixels = normalise(resize(hide(image), (SIDE, SIDE)), IMAGENET_MEAN, IMAGENET_STD).to(self.network.device)
        labels = resample(finite(self.network(pixels).logits, "The face parser"), (SIDE // 2, SIDE // 2)).softmax(1)
        return torch.stack([labels[:, list(part.labels)].sum(1) for part in CHANNELS.values()], dim=1)
