"""Exact borders between people who touch, from SAM 2. transformers is imported on load."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError, finite
from ..imaging.images import normalise, resample, resize, size_of
from ..imaging.smoothing import box
from ..imaging.tensors import summed
from ..models.devices import resizing_on
from ..models.hub import IMAGENET_MEAN, IMAGENET_STD, pretrained
from ..models.installation import pip_line
from ..settings import SAM2
from .parts import indices
from .people import People, figure_of

UNCLAIMED = -4.0
"""SAM's lower scores all mean "not this person", and there the first territories decide."""
FIRST_WEIGHT = 0.17
"""Of the first territories' logarithm, beside SAM's scores."""
PROMPT_ROUNDS = ((0.0, False), (1.5, True), (0.0, True))
"""Each round's prompts come from the people of the round before: by how many faces the boxes are widened, so that
an arm that reaches over is not cut off, and whether each person's body is sure enough to be pointed at."""
SPECKS = 4
"""A box leaves out what covers less than half of a square of this many pixels."""


class Sam(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    @classmethod
    def load(cls, source: str | Path, dtype: torch.dtype) -> "Sam":
        """By name or from a folder, on the CPU. It was trained in bf16, so it runs in that or in fp32."""
        try:
            from transformers import Sam2Model
        except ImportError as error:
            update = pip_line("install", "--upgrade", "transformers")
            raise InputError(f"Choosing one person of a group needs transformers 4.56; run `{update}`.") from error
        return cls(pretrained(Sam2Model, source, SAM2).to(dtype if dtype == torch.bfloat16 else torch.float32))

    def forward(self, image: Tensor, people: People, regions: Tensor) -> People:
        """The same people with better territories. Each is asked for by a box, points on them, and not the others'."""
        network, first = self.network, people.territories
        side, (height, width) = network.config.prompt_encoder_config.image_size, size_of(first)
        pixels = normalise(resize(image[:, :3], (side, side)), IMAGENET_MEAN, IMAGENET_STD)
        with resizing_on(network.device):
            embeddings = network.get_image_embeddings(pixels.to(network.device, network.dtype))
        centres = torch.tensor([[face.column / width, face.row / height] for face in people.faces.values()])
        sideways = torch.tensor([[-face.side, 0, face.side, 0] for face in people.faces.values()]) / width
        figure, territories = figure_of(regions), first
        body = summed(regions, indices("clothes", "neck")) + 0.1 * figure
        for widened, with_bodies in PROMPT_ROUNDS:
            points = torch.cat([centres, _middles(territories * body)]) if with_bodies else centres
            prompts = {
                "input_points": side * points.expand(1, len(centres), -1, -1),
                "input_labels": torch.eye(len(centres), dtype=torch.int32).repeat(1, 1, 1 + with_bodies),
                "input_boxes": side * (_boxes(territories * figure, centres) + widened * sideways).clamp(0, 1),
            }
            prompts = {name: values.to(network.device) for name, values in prompts.items()}
            found = network(image_embeddings=embeddings, multimask_output=False, **prompts)
            scores = finite(found.pred_masks[:, :, 0].to(first), "SAM 2").clamp(UNCLAIMED, -UNCLAIMED)
            # Where it is unsure, its scores form a chequerboard.
            scores = resample(box(scores, 1).contiguous(), (height, width))
            territories = (2 * (scores + FIRST_WEIGHT * first.clamp(min=1e-9).log())).softmax(1)
        return replace(people, territories=territories)


def _middles(shares: Tensor) -> Tensor:
    """A point deep inside each channel, as shares of the picture's width and height."""
    rows, columns = (max(1, side // (2 * SPECKS)) for side in size_of(shares))
    deepest = box(resample(shares, (rows, columns)), 3)[0].flatten(1).argmax(1).cpu()
    return torch.stack([(deepest % columns + 0.5) / columns, (deepest // columns + 0.5) / rows], dim=1)


def _boxes(shares: Tensor, centres: Tensor) -> Tensor:
    """Left, top, right and bottom around each person and their face's centre, as shares of the picture's sides."""
    rows, columns = (max(1, side // SPECKS) for side in size_of(shares))
    cell, boxes = torch.tensor([1 / columns, 1 / rows]), []
    for share, centre in zip(resample(shares, (rows, columns))[0].cpu(), centres, strict=True):
        places = torch.cat([((share > 0.5).nonzero().flip(1) + 0.5) * cell, centre[None]])
        boxes.append(torch.cat([places.amin(0) - cell / 2, places.amax(0) + cell / 2]))
    return torch.stack(boxes)[None]
