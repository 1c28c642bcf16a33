"""The paper's three figures. Each is a distance between two pictures, on a pretrained network."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..imaging.images import normalise, resample, scaled, size_of
from ..regions.parts import indices
from .perceptual import Source

_TEMPLATE = torch.tensor([[55.9, 51.6], [56.1, 92.3]]) / 112
"""Where ArcFace's square crop has the point between the eyes and the middle of the mouth, as x and y."""


class Gram(nn.Module):
    """Over the first ReLU of each of VGG's five blocks, the sum of the mean squared difference of F F^T / positions."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        network = source.timm()
        if type(network).__name__ != "VGG":
            raise InputError(f"{source.name} is not a VGG, which the Gram loss is defined on")
        self.layers, self.config = network.features, network.pretrained_cfg

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        x = normalise(torch.cat([first, second]), self.config["mean"], self.config["std"])
        loss, new_block = x.new_zeros(()), True
        for layer in self.layers:
            x = layer(x)
            if new_block and isinstance(layer, nn.ReLU):
                rows = x.flatten(2)
                loss, new_block = loss + F.mse_loss(*(rows @ rows.mT / rows.shape[-1])), False
            new_block |= isinstance(layer, nn.MaxPool2d)
        return loss


class Identity(nn.Module):
    """One less the cosine between two faces' embeddings. Both are cropped where the content's regions put the face."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.network: Any = source.timm()
        # A face network's head gives its embedding; an ImageNet substitute's gives classes.
        if self.network.num_classes >= 1000:
            self.network.reset_classifier(0)

    def forward(self, first: Tensor, second: Tensor, regions: Tensor) -> Tensor | None:
        config = self.network.pretrained_cfg
        faces = face_crop(torch.cat([first, second]), regions, config["input_size"][-1])
        if faces is None:
            return None
        return 1 - F.cosine_similarity(*self.network(normalise(faces, config["mean"], config["std"])), dim=0)


def face_crop(images: Tensor, regions: Tensor, side: int) -> Tensor | None:
    """Turned and scaled so that eyes and mouth lie on the template. None if either is not found."""
    height, width = size_of(images)
    rows, columns = (torch.arange(length) + 0.5 for length in (height, width))
    regions, points = resample(regions, (height, width))[0].cpu(), []
    for names in (("eyes", "glasses"), ("lips", "mouth")):
        share = regions[indices(*names)].sum(0)
        share = share * (share > 0.3)
        if not share.any():
            return None
        points.append(complex(share.sum(0) @ columns / share.sum(), share.sum(1) @ rows / share.sum()))
    # As complex numbers, a similarity transform is one product and one sum.
    eyes, mouth = (complex(*point) for point in _TEMPLATE.tolist())
    factor, steps = (points[1] - points[0]) / (mouth - eyes), (torch.arange(side) + 0.5) / side
    places = (steps + 1j * steps[:, None] - eyes) * factor + points[0]
    grid = torch.stack([places.real / width, places.imag / height], dim=-1) * 2 - 1
    images = resample(images, scaled((height, width), min(1, side / max(abs(factor), 1))))
    return F.grid_sample(images, grid.to(images).expand(len(images), -1, -1, -1), "bilinear", "border", False)
