"""The DGPST ControlNet in ComfyUI: how it is built and applied, and how its hint is made.

Layers are found by the names that they have in every ControlNet file, which ComfyUI therefore cannot change.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ...dgpst.diffusion.checkpoint import controlnet_names, unfit_controlnet
from ...dgpst.diffusion.wavelet import HINT_CHANNELS, haar_hint
from ...dgpst.errors import InputError
from ...dgpst.imaging.images import check_each, resize, scaled, size_of
from ...dgpst.models.weights import Weights
from .cpu import cpu_attention
from .drift import warn

_embeddings = WeakIdKeyDictionary()
"""By hint. A run makes its own hint tensor and drops it at the end, and its embedding goes with it."""


def build(weights: Weights) -> Any:
    """ComfyUI's loader only logs what is missing or left over, so the names are checked first."""
    from comfy.controlnet import load_controlnet_state_dict

    if weights.keys() != controlnet_names():
        raise unfit_controlnet()
    try:
        control = load_controlnet_state_dict(dict(weights))
    except (KeyError, TypeError, RuntimeError, AttributeError) as error:
        raise unfit_controlnet() from error
    if control is None:
        raise unfit_controlnet()
    network = control.control_model
    network.input_hint_block = _HintBlock(*network.input_hint_block)
    if control.load_device.type == "cpu":
        for module in network.modules():
            if hasattr(module, "transformer_blocks"):
                module.register_forward_pre_hook(_with_cpu_attention, with_kwargs=True)
    return control


class _HintBlock(nn.Sequential):
    def forward(self, hint: Tensor, *_: Any) -> Tensor:
        if hint not in _embeddings:
            _embeddings[hint] = super().forward(hint)
        return _embeddings[hint]


def _with_cpu_attention(module: nn.Module, arguments: Any, options: Any) -> Any:
    """ComfyUI passes a ControlNet no options, so the MODEL's attention override would miss it."""
    call = inspect.signature(module.forward).bind(*arguments, **options)
    if "transformer_options" not in call.signature.parameters:
        warn("the ControlNet runs slower on a CPU", "its attention takes no options")
    call.arguments["transformer_options"] = {"optimized_attention_override": cpu_attention}
    return call.args, call.kwargs


def applied(control_net: Any, picture: Tensor, positive: Any, negative: Any, **settings: float) -> tuple[Any, Any]:
    """The two conditionings as the stock Apply ControlNet gives them, with the Haar hint of this RGB picture."""
    from nodes import NODE_CLASS_MAPPINGS  # pyright: ignore[reportAttributeAccessIssue]

    hint_block = getattr(getattr(control_net, "control_model", None), "input_hint_block", None)
    channels = hint_block[0].in_channels if hint_block else None
    if channels != HINT_CHANNELS:
        found = f"takes {channels} hint channels" if channels else "is of another kind"
        raise InputError(
            f"This ControlNet {found}; the Haar hint has {HINT_CHANNELS}, so use the one from Load DGPST Weights."
        )
    # The hint stays RGB until the sampler knows its size: Haar bands do not survive resizing.
    # It stays on the CPU, because ComfyUI resizes it where it lies, and some Macs cannot.
    control, picture = control_net.copy(), picture.cpu()
    control.upscale_algorithm = "bicubic"
    control.preprocess_image = HaarHint(picture)
    stock = NODE_CLASS_MAPPINGS["ControlNetApplyAdvanced"]
    result = getattr(stock(), stock.FUNCTION)(
        positive=positive, negative=negative, control_net=control, image=picture.movedim(1, -1), **settings
    )
    return result[0], result[1]


@dataclass(frozen=True)
class HaarHint:
    """A ControlNet's `preprocess_image`. It is given ComfyUI's resize of the picture, or of a tile, to the latent."""

    picture: Tensor

    def __call__(self, fitted: Tensor) -> Tensor:
        from comfy.utils import common_upscale

        picture, (height, width) = self.picture, size_of(fitted)
        fit = partial(common_upscale, width=width, height=height, upscale_method="bicubic", crop="center")
        shrink = max(height / picture.shape[-2], width / picture.shape[-1])
        # ComfyUI shrinks without antialiasing, and the Haar bands would take the aliasing for detail.
        if shrink < 1 and torch.equal(fitted, fit(picture).to(fitted)):
            fitted = fit(resize(picture, scaled(size_of(picture), shrink)))
        return haar_hint(fitted.float().clamp(0, 1))


def _chain(control: Any) -> Iterator[Any]:
    while control is not None:
        yield control
        control = control.previous_controlnet


def _is_haar(control: Any) -> bool:
    return isinstance(getattr(control, "preprocess_image", None), HaarHint)


def without_haar(conditioning: Any) -> Any:
    """The same, with other ControlNets left on it."""
    result = []
    for text, extras in conditioning:
        chain = list(_chain(extras.get("control")))
        if any(map(_is_haar, chain)):
            extras = {name: value for name, value in extras.items() if name != "control"}
            for other in (control for control in reversed(chain) if not _is_haar(control)):
                extras["control"] = other.copy().set_previous_controlnet(extras.get("control"))
        result.append([text, extras])
    return result


def check_hint_counts(conds: dict[str, list[dict[str, Any]]], latents: int) -> None:
    """ComfyUI would drop or repeat hints to fit, or give one to the negative prompt and another to the positive."""
    for cond in (cond for side in conds.values() for cond in side):
        for control in filter(_is_haar, _chain(cond.get("control"))):
            check_each(len(control.cond_hint_original), "ControlNet pictures", latents)
