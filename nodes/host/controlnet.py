"""The DGPST ControlNet in ComfyUI: how it is built, and how its hint is made."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import comfy.controlnet
import comfy.utils
import torch
from comfy.ldm.modules.attention import SpatialTransformer
from comfy.ldm.modules.diffusionmodules.openaimodel import TimestepEmbedSequential
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ...dgpst.diffusion import checkpoint
from ...dgpst.diffusion.wavelet import haar_hint
from ...dgpst.imaging.images import check_each, resize, scaled, size_of
from ...dgpst.models.weights import Weights
from .bfloat16 import cpu_attention

_embeddings = WeakIdKeyDictionary()
"""By hint. A run makes its own hint tensor and drops it at the end, and its embedding goes with it."""


class _HintBlock(TimestepEmbedSequential):
    def forward(self, hint: Tensor, *rest: Any) -> Tensor:
        if hint not in _embeddings:
            _embeddings[hint] = super().forward(hint, *rest)
        return _embeddings[hint]


def _with_cpu_attention(module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """ComfyUI passes a ControlNet no options, so the MODEL's attention override would miss it."""
    return *inputs[:2], {"optimized_attention_override": cpu_attention}


def build(weights: Weights) -> Any:
    """ComfyUI's loader only logs what does not fit, so count: it takes each tensor that it uses out of the dict."""
    unused = dict(weights)
    try:
        control = comfy.controlnet.load_controlnet_state_dict(unused)
    except (KeyError, TypeError, RuntimeError, AttributeError) as error:
        raise checkpoint.unfit_controlnet() from error
    if control is None or unused or len(control.control_model.state_dict()) != len(weights):
        raise checkpoint.unfit_controlnet()
    network = control.control_model
    network.input_hint_block = _HintBlock(*network.input_hint_block)
    if control.load_device.type == "cpu":
        for module in network.modules():
            if isinstance(module, SpatialTransformer):
                module.register_forward_pre_hook(_with_cpu_attention)
    return control


@dataclass(frozen=True)
class HaarHint:
    """A ControlNet's `preprocess_image`. It is given ComfyUI's resize of the picture, or of a tile, to the latent."""

    picture: Tensor

    def __call__(self, fitted: Tensor) -> Tensor:
        picture, (height, width) = self.picture, size_of(fitted)
        fit = partial(comfy.utils.common_upscale, width=width, height=height, upscale_method="bicubic", crop="center")
        shrink = max(height / picture.shape[-2], width / picture.shape[-1])
        # ComfyUI shrinks without antialiasing, and the Haar bands would take the aliasing for detail.
        if shrink < 1 and torch.equal(fitted, fit(picture).to(fitted)):
            fitted = fit(resize(picture, scaled(size_of(picture), shrink)))
        return haar_hint(fitted.float().clamp(0, 1))


def check_hint_counts(conds: dict[str, list[dict[str, Any]]], latents: int) -> None:
    """ComfyUI would drop or repeat hints to fit, or give one to the negative prompt and another to the positive."""
    for control in (cond.get("control") for side in conds.values() for cond in side):
        while control is not None:
            if isinstance(getattr(control, "preprocess_image", None), HaarHint):
                check_each(len(control.cond_hint_original), "ControlNet pictures", latents)
            control = control.previous_controlnet
