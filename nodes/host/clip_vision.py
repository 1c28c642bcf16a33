"""Calls ComfyUI's CLIP vision model as the authors call theirs."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ...dgpst.errors import InputError, finite
from ...dgpst.imaging.images import clip_pixels, hide
from ...dgpst.models.sources import CLIP_SOURCE
from ...dgpst.settings import Framing
from .networks import Managed

_blank_tokens: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()


def check_clip_vision(clip_vision: Any, adapter: Managed) -> None:
    if clip_vision.model_type != "clip_vision_model":
        raise InputError(f"This is a {clip_vision.model_type} encoder; DGPST needs CLIP ViT-H/14 from {CLIP_SOURCE}.")
    adapter.patcher.model.check_clip_width(clip_vision.config["hidden_size"])


def clip_hidden(clip_vision: Any, pixels: Tensor, bf16: bool = False) -> Tensor:
    """The penultimate layer's tokens. `encode_image` would round to 8 bits and crop unlike the authors."""
    from comfy.model_management import load_models_gpu

    load_models_gpu([clip_vision.patcher])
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
