"""The pretrained networks that judge pictures, for training's cyclic loss and for evaluation."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..models.hub import MODEL_FILES, cached_folder, fetch
from ..models.weights import Weights, read_weights
from ..settings import ALEXNET

_LPIPS_BY_CONVOLUTIONS = {5: "alex", 13: "vgg"}


@dataclass(frozen=True)
class Source:
    """A network's name on the hub, or its folder. Without leave to fetch, only a copy on disk is used."""

    name: str
    may_fetch: bool

    def timm(self) -> Any:
        import timm

        folder = self.name if Path(self.name).is_dir() else None
        try:
            folder = (
                folder or cached_folder(self.name, MODEL_FILES) or (self.may_fetch and fetch(self.name, MODEL_FILES))
            )
            if not folder:
                raise FileNotFoundError(self.name)
            return timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
        except Exception as error:  # The hub, safetensors and timm share no narrower class.
            raise self.missing() from error

    def missing(self) -> InputError:
        if self.may_fetch:
            return InputError(f"{self.name} could not be read or fetched; give a timm model's name or folder")
        return InputError(f"{self.name} is not on this machine; add --fetch to download it")


class Lpips(nn.Module):
    """LPIPS between batches of pictures in [0, 1], on AlexNet or VGG-16."""

    def __init__(self, source: Source) -> None:
        import lpips

        super().__init__()
        weights = {name: tensor for name, tensor in _backbone(source).items() if name.startswith("features.")}
        if (kind := _LPIPS_BY_CONVOLUTIONS.get(len(weights) // 2)) is None:
            raise InputError(f"{source.name} is neither AlexNet nor VGG-16, the networks that LPIPS has weights for")
        # The library would download its own backbone, so it builds an empty one, which is filled here.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            self.network: Any = lpips.LPIPS(net=kind, pnet_rand=True, verbose=False)
        slices = self.network.net
        slices.load_state_dict({name: weights["features." + name.split(".", 1)[1]] for name in slices.state_dict()})
        self.eval().requires_grad_(False)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.network(first, second, normalize=True).flatten().float()


def _backbone(source: Source) -> Weights:
    if Path(source.name).is_file():
        return read_weights(Path(source.name))
    if source.name != ALEXNET:
        return source.timm().state_dict()
    from torchvision.models import AlexNet_Weights

    weights = AlexNet_Weights.IMAGENET1K_V1
    if not source.may_fetch and not Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name).exists():
        raise source.missing()
    try:
        return dict(weights.get_state_dict(check_hash=True, weights_only=True))
    except (OSError, RuntimeError) as error:
        raise InputError(f"{ALEXNET} could not be fetched from {weights.url}; give that file") from error
