"""Runs the core's steps on a MODEL. All go through ComfyUI's sampler, so LoRAs and offloading apply."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from ...dgpst.diffusion import ddim
from ...dgpst.diffusion.adapter import ImagePrompt
from ...dgpst.errors import finite
from ...dgpst.memo import digest
from ...dgpst.models.identify import Unet
from .attention import PromptPatch, without_prompts
from .compiled import uncompiled
from .controlnet import without_haar
from .pace import Pace, denoiser
from .progress import step_previews

FEATURE_BLOCK = ("output", 9)
"""The input of this block is the output of diffusers' `up_blocks[2]`."""


class _TappedError(Exception):
    """Leaves the UNet once the features are in hand."""


def check_sd15(model: Any) -> None:
    """ComfyUI turns any kind of prediction into the clean latent, so that is left out."""
    kind = model.model.model_config
    config = kind.unet_config
    layers = sum(sum(config.get(f"transformer_depth{side}", ())) for side in ("", "_output"))
    layers += config.get("transformer_depth_middle", 0)
    unet = Unet(config.get("in_channels", 0), layers, config.get("context_dim"))
    unet.check_sd15(f"This {type(kind).__name__} checkpoint")


def sigma_table(model: Any) -> Tensor:
    """The noise level of each training timestep."""
    return model.get_model_object("model_sampling").sigmas.cpu()


def texts_of(conditioning: Any) -> Hashable | None:
    """A key that stands for the conditioning, unless it holds more than text."""
    only_text = all(set(extras) <= {"pooled_output"} for _, extras in conditioning)
    return tuple(digest(text.float()) for text, _ in conditioning) if only_text else None


def _run(
    model: Any,
    conditioning: Any,
    latent: Tensor,
    sigmas: list[float],
    steps: Callable[[ddim.Denoiser, Tensor], Tensor],
) -> Tensor:
    """Hand `steps` a denoiser without guidance, and the latent in the model's scale."""
    from comfy.samplers import KSAMPLER, sample

    def sampler(network: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], **_: Any) -> Tensor:
        return steps(denoiser(network, extra_args), x)

    conditioning = without_haar(conditioning)
    return sample(
        model,
        torch.zeros_like(latent),
        conditioning,
        conditioning,
        1.0,
        model.load_device,
        KSAMPLER(sampler),
        torch.tensor(sigmas),
        latent_image=latent,
        seed=0,
    )


def invert(model: Any, conditioning: Any, latent: Tensor, schedule: ddim.Schedule) -> Tensor:
    on_step, preset = step_previews(model, len(schedule.up) - 1), Pace.of(model).preset

    def steps(denoise: ddim.Denoiser, x: Tensor) -> Tensor:
        return ddim.invert(denoise, x, schedule, on_step, preset)

    return _run(without_prompts(model), conditioning, latent, schedule.up, steps)


def features(model: Any, conditioning: Any, latent: Tensor, prompt: ImagePrompt) -> Tensor:
    """The third up block's output for one clean latent."""
    from comfy.patcher_extension import WrappersMP

    tapped: list[Tensor] = []

    def tap(h: Tensor, skip: Tensor, options: dict[str, Any]) -> tuple[Tensor, Tensor]:
        if options["block"] == FEATURE_BLOCK:
            tapped.append(h[:1].float())
            raise _TappedError
        return h, skip

    def stop_here(executor: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # If the exception left the sampler, ComfyUI would skip its clean-up.
        try:
            return executor(x, *args, **kwargs)
        except _TappedError:
            return x

    model = PromptPatch(prompt, prompt).applied_to(without_prompts(model))
    model.set_model_output_block_patch(tap)
    # Compiling for half a pass would cost more than it saves.
    uncompiled(model)
    model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "dgpst", stop_here)
    sigma = float(sigma_table(model)[ddim.FEATURE_TIMESTEP])
    _run(model, conditioning, latent, [sigma, 0.0], lambda denoise, x: denoise(x, sigma))
    return finite(tapped[0], "The UNet's feature pass")
