"""The pack's own networks under ComfyUI's memory manager, and the CLIP vision call."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import comfy.model_management as memory
import comfy.model_patcher
import comfy.ops
import torch
from comfy_api.latest import io
from torch import Tensor, nn

from ...dgpst.diffusion.adapter import Adapter
from ...dgpst.errors import InputError, finite
from ...dgpst.imaging.images import clip_pixels, hide
from ...dgpst.instant.engine import InstantEngine
from ...dgpst.models.sources import CLIP_SOURCE
from ...dgpst.models.weights import Weights
from ...dgpst.regions import segformer
from ...dgpst.regions.finder import RegionFinder
from ...dgpst.settings import DINOV2, Framing
from . import folders

_blank_tokens: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()


@dataclass(frozen=True)
class Managed:
    """A small network that ComfyUI moves to the device when it is needed, and frees on Unload Models."""

    patcher: comfy.model_patcher.ModelPatcher

    @classmethod
    def of(cls, network: nn.Module) -> "Managed":
        return cls(comfy.model_patcher.ModelPatcher(network, memory.get_torch_device(), memory.unet_offload_device()))

    @property
    def device(self) -> torch.device:
        return self.patcher.load_device

    def loaded(self) -> Any:
        memory.load_models_gpu([self.patcher], force_full_load=True)
        return self.patcher.model


@dataclass(frozen=True)
class Adapters:
    """What travels on a DGPST_ADAPTERS socket."""

    semantic: Managed
    style: Managed


def managed_adapter(weights: Weights) -> Managed:
    adapter = Adapter(weights, comfy.ops.manual_cast)
    adapter.load_state_dict(weights, assign=True)
    return Managed.of(adapter)


def _transformers_folders(kind: str) -> dict[str, Path]:
    return folders.model_folders(kind, lambda file: file.name == "config.json")


def dinov2_input() -> io.Combo.Input:
    return io.Combo.Input(
        "dinov2",
        options=list(dict.fromkeys([DINOV2, *_transformers_folders(folders.DINOV2_FOLDER)])),
        default=DINOV2,
        tooltip="The network that matches the pictures: fetched once by name (88 MB), or a folder in models/dinov2.",
    )


def instant_engine(dinov2: str) -> InstantEngine:
    """The engine, with its networks on the device."""
    folder = _transformers_folders(folders.DINOV2_FOLDER).get(dinov2)
    if folder is None and dinov2 != DINOV2:
        raise folders.missing_folder(folders.DINOV2_FOLDER, dinov2, f"choose {DINOV2}, which is fetched on first use")
    managed, engine = _instant(folder or dinov2)
    managed.loaded()
    return engine


@lru_cache(maxsize=1)
def _instant(source: str | Path) -> tuple[Managed, InstantEngine]:
    finder = RegionFinder.load(memory.get_torch_device(), source)
    return Managed.of(finder), InstantEngine(finder)


def parser_names() -> list[str]:
    return list(dict.fromkeys([segformer.NAME, *_transformers_folders(folders.PARSERS_FOLDER)]))


def load_parser(name: str) -> segformer.FaceParser:
    return _parser(_transformers_folders(folders.PARSERS_FOLDER).get(name, name)).loaded()


@lru_cache(maxsize=1)
def _parser(source: str | Path) -> Managed:
    return Managed.of(segformer.FaceParser.load(source))


def check_clip_vision(clip_vision: Any, adapter: Managed) -> None:
    if clip_vision.model_type != "clip_vision_model":
        raise InputError(f"This is a {clip_vision.model_type} encoder; DGPST needs CLIP ViT-H/14 from {CLIP_SOURCE}.")
    adapter.patcher.model.check_clip_width(clip_vision.config["hidden_size"])


def clip_hidden(clip_vision: Any, pixels: Tensor, bf16: bool = False) -> Tensor:
    """The penultimate layer's tokens. `encode_image` would round to 8 bits and crop unlike the authors."""
    memory.load_models_gpu([clip_vision.patcher])
    pixels = pixels.to(clip_vision.load_device, torch.bfloat16 if bf16 else torch.float32)
    hidden = [clip_vision.model(pixel_values=one, intermediate_output=-2)[1] for one in pixels.split(1)]
    return finite(torch.cat(hidden).float(), "CLIP")


def picture_hidden(clip_vision: Any, image: Tensor, framing: Framing, bf16: bool) -> Tensor:
    return clip_hidden(clip_vision, clip_pixels(hide(image), clip_vision.image_size, framing), bf16)


def blank_hidden(clip_vision: Any) -> Tensor:
    """The tokens of the negative image prompt: zeros after normalisation, as the authors have it."""
    if clip_vision not in _blank_tokens:
        side = clip_vision.image_size
        _blank_tokens[clip_vision] = clip_hidden(clip_vision, torch.zeros(1, 3, side, side)).cpu()
    return _blank_tokens[clip_vision]
