"""DGPST Speed."""

import copy
import logging
import weakref
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, get_args

import comfy.k_diffusion.sampling
import comfy.samplers
import torch
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP, WrappersMP
from comfy_api.latest import io
from torch import Tensor

from ..dgpst.diffusion import ddim
from ..dgpst.memo import Memo, digest
from ..dgpst.models.devices import has_bf16
from ..dgpst.settings import DEFAULTS, Preset
from .host import bfloat16
from .host.compiled import is_compiled
from .host.guard import guarded
from .sockets import CATEGORY

KEY = "dgpst.speed"


@dataclass(frozen=True)
class Pace:
    """What DGPST Speed chose. It travels on the MODEL, for the pack's other nodes to follow."""

    preset: Preset = DEFAULTS.preset
    bf16: bool = False

    @classmethod
    def of(cls, model: ModelPatcher) -> "Pace":
        return model.get_attachment(KEY) or cls()

    def applied_to(self, model: ModelPatcher) -> ModelPatcher:
        model = guarded(model)
        model.set_attachments(KEY, self)
        for kind, wrapper, wanted in (
            (WrappersMP.CALC_COND_BATCH, _in_bf16, self.bf16),
            (WrappersMP.OUTER_SAMPLE, _with_fewer_calls, self.preset == "fast"),
        ):
            model.remove_wrappers_with_key(kind, KEY)
            if wanted:
                model.add_wrapper_with_key(kind, KEY, wrapper)
        model.add_callback_with_key(CallbacksMP.ON_DETACH, KEY, _on_detach)
        if model.load_device.type == "cpu":
            options = model.model_options["transformer_options"]
            options.setdefault("optimized_attention_override", bfloat16.cpu_attention)
        return model


def _on_detach(model: ModelPatcher, unloading: bool) -> None:
    if unloading:
        bfloat16.drop_copies()


def _in_bf16(executor: Any, model: Any, conds: list[Any], x: Tensor, sigma: Tensor, options: Any, *rest: Any) -> Any:
    """Around the UNet and every ControlNet."""
    hooked = any(cond.get("hooks") is not None for side in conds for cond in side or ())
    in_place = hooked or model.current_patcher.weight_inplace_update
    with bfloat16.computing(keep_copies=not in_place and not is_compiled(options)):
        return executor(model, conds, x, sigma, options, *rest)


def _with_fewer_calls(executor: Any, noise: Tensor, latent: Tensor, sampler: Any, *args: Any, **kwargs: Any) -> Any:
    function = getattr(sampler, "sampler_function", None)
    if function is comfy.k_diffusion.sampling.sample_euler and not sampler.extra_options:
        sampler = comfy.samplers.KSAMPLER(_fast_euler, inpaint_options=sampler.inpaint_options)
    elif getattr(function, "__module__", "").startswith("comfy."):
        logging.info("DGPST: the fast preset shortens only the euler and ddim samplers; this one runs in full.")
    return executor(noise, latent, sampler, *args, **kwargs)


def denoiser(network: Any, extra_args: dict[str, Any]) -> ddim.Denoiser:
    """From what ComfyUI hands a sampler function."""
    return lambda x, sigma: network(x, x.new_full((len(x),), sigma), **extra_args)


def _fast_euler(network: Any, x: Tensor, sigmas: Tensor, extra_args: Any, callback: Any, **_: Any) -> Tensor:
    def report(index: int, prediction: Tensor) -> None:
        callback({"i": index, "x": prediction, "denoised": prediction, "sigma": sigmas[index]})

    return ddim.sample(denoiser(network, extra_args), x, sigmas.tolist(), report, "fast")


def _quick_vae(vae: Any, pace: Pace) -> Any:
    """The same VAE, which also remembers its last encodings: the warp and VAE Encode both ask for the content's."""
    latents: Memo[Tensor] = Memo(4)
    bf16 = pace.bf16 and vae.device.type == "cpu" and not args.fp32_vae

    def precision(wanted: bool) -> AbstractContextManager[None]:
        return bfloat16.computing() if bf16 and wanted else nullcontext()

    class Quick(type(vae)):
        def encode(self, pixels: Tensor) -> Tensor:
            encode, key = super().encode, (weakref.ref(self), digest(pixels[..., :3].float()))
            # Every later stage builds on the encoder's rounding, so the faithful preset leaves it as loaded.
            with precision(pace.preset == "fast"):
                return latents.get(key, lambda: encode(pixels)).clone()

        def decode(self, *arguments: Any, **options: Any) -> Tensor:
            with precision(True):
                return super().decode(*arguments, **options)

    quick = copy.copy(vae)
    quick.__class__ = Quick
    return quick


class Speed(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_Speed",
            display_name="DGPST Speed",
            category=CATEGORY,
            description="Chooses the preset for the nodes after it, and the quickest arithmetic that this machine has.",
            inputs=[
                io.Model.Input("model", tooltip="An SD 1.5 model."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Combo.Input(
                    "preset",
                    options=list(get_args(Preset)),
                    tooltip="faithful: the authors' steps. fast: under half the network calls, for nearly the same.",
                ),
                io.Combo.Input(
                    "precision",
                    options=["auto", "as_loaded"],
                    tooltip="auto: bf16 on a CPU that has it. On a GPU, ComfyUI already chooses half precision.",
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="For the warp, DDIM Inverse and the style adapter."),
                io.Vae.Output(tooltip="For the warp, VAE Encode and VAE Decode."),
            ],
        )

    @classmethod
    def execute(cls, model: Any, vae: Any, preset: Preset = DEFAULTS.preset, precision: str = "auto") -> io.NodeOutput:
        device, told_fp32 = model.load_device, args.force_fp32 or args.fp32_unet
        pace = Pace(
            preset, precision == "auto" and device == torch.device("cpu") and has_bf16(device) and not told_fp32
        )
        return io.NodeOutput(pace.applied_to(model), _quick_vae(vae, pace))
