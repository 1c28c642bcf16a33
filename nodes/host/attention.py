"""Adds an image prompt to a MODEL's cross-attention, beside whatever else patches it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...dgpst.diffusion.adapter import ATTENTION_LAYERS, ImagePrompt
from ...dgpst.imaging.images import Size, check_each, resample, size_of
from .guard import guarded

Handler = Callable[[Tensor, Tensor, Tensor, dict[str, Any]], Tensor]

BLOCKS = dict(
    zip(
        ATTENTION_LAYERS,
        [*(("input", n) for n in (1, 2, 4, 5, 7, 8)), *(("output", n) for n in range(3, 12)), ("middle", 0)],
        strict=True,
    )
)
_KEY = "dgpst"
_SCALES = (1, 2, 4, 8)
"""The latent's side over that of each level of the UNet."""


@dataclass(frozen=True)
class PromptPatch:
    """Clones of a MODEL share their patches, so this never changes once it is made."""

    positive: ImagePrompt
    negative: ImagePrompt
    mask: Tensor | None = None
    sigma_start: float = math.inf
    sigma_end: float = 0.0
    _masks: dict[Size, Tensor] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The mask at each size that layers have. Only a run's own copy of the patch fills it."""

    def applied_to(self, model: Any) -> Any:
        from comfy.patcher_extension import WrappersMP

        patched = guarded(model)
        patched.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, _KEY, self._install)
        return patched

    def _install(self, executor: Any, noise: Tensor, *args: Any, **kwargs: Any) -> Any:
        """An attn2 slot holds one handler, so wait until sampling starts and wrap whichever is there by then."""
        from comfy.ldm.modules.attention import optimized_attention
        from comfy.model_patcher import set_model_options_patch_replace

        guider, plain = executor.class_obj, partial(_text_attention, optimized_attention)
        device, dtype = guider.model_patcher.load_device, guider.model_patcher.model.get_dtype_inference()
        run = replace(self, positive=self.positive.to(device, dtype), negative=self.negative.to(device, dtype))
        if self.mask is not None:
            # Made ahead, or a compiled UNet would be compiled again once they are there.
            height, width = size_of(noise)
            for scale in _SCALES:
                run._weights(self.mask, (math.ceil(height / scale), math.ceil(width / scale)), device)
        present = guider.model_options["transformer_options"].get("patches_replace", {}).get("attn2", {})
        for layer, block in BLOCKS.items():
            handler = _Handler(present.get((*block, 0), present.get(block, plain)), partial(run._term, layer))
            set_model_options_patch_replace(guider.model_options, handler, "attn2", *block, 0)
        return executor(noise, *args, **kwargs)

    def _term(self, layer: int, query: Tensor, options: dict[str, Any]) -> Tensor | None:
        # Reading sigma waits for the GPU, so only do it when there is a window.
        windowed = self.sigma_start < 1e8 or self.sigma_end > 0
        if windowed and not self.sigma_end <= float(options["sigmas"][0]) <= self.sigma_start:
            return None
        kinds = options["cond_or_uncond"]
        terms = [
            (self.negative if kind == 1 else self.positive).attend(layer, rows, options["n_heads"])
            for kind, rows in zip(kinds, query.chunk(len(kinds)), strict=True)
        ]
        if self.mask is not None:
            check_each(len(self.mask), "attention masks", len(terms[0]))
            weights = self._weights(self.mask, tuple(options["activations_shape"][-2:]), query.device).to(query)
            terms = [term * weights for term in terms]
        return torch.cat(terms)

    def _weights(self, mask: Tensor, size: Size, device: torch.device) -> Tensor:
        if size not in self._masks:
            self._masks[size] = resample(mask, size).flatten(2).transpose(1, 2).to(device)
        return self._masks[size]


def without_prompts(model: Any) -> Any:
    """The method inverts and matches without the style adapter, wherever the MODEL was taken from."""
    from comfy.patcher_extension import WrappersMP

    model = model.clone()
    model.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, _KEY)
    return model


def sigma_window(model: Any, start_percent: float, end_percent: float) -> tuple[float, float]:
    to_sigma = model.get_model_object("model_sampling").percent_to_sigma
    return to_sigma(start_percent), to_sigma(end_percent)


@dataclass(frozen=True)
class _Handler:
    previous: Handler
    term: Callable[[Tensor, dict[str, Any]], Tensor | None]

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
        result, term = self.previous(q, k, v, options), self.term(q, options)
        return result if term is None else result + term

    def to(self, target: torch.device | torch.dtype) -> "_Handler":
        """ComfyUI moves patches that have a `to`; the one that we wrap still expects that."""
        move = getattr(self.previous, "to", None)
        return replace(self, previous=move(target)) if move else self


def _text_attention(attention: Any, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
    return attention(q, k, v, options["n_heads"], attn_precision=options["attn_precision"], transformer_options=options)
