"""The preset and the precision that DGPST Speed puts on a MODEL."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...dgpst.diffusion import ddim
from ...dgpst.models.devices import has_bf16
from ...dgpst.settings import DEFAULTS, Preset
from . import cpu
from .compiled import is_compiled
from .drift import optional
from .guard import guarded
from .resume import sampler_name

_KEY = "dgpst.speed"


@dataclass(frozen=True)
class Pace:
    """It travels on the MODEL, for the pack's other nodes to follow."""

    preset: Preset = DEFAULTS.preset
    bf16: bool = False
    bf16_vae: bool = False

    @classmethod
    def chosen(cls, model: Any, preset: Preset, may_halve: bool) -> "Pace":
        """A user who started ComfyUI in fp32 keeps it."""
        if may_halve and model.load_device.type == "cpu" and has_bf16(model.load_device):
            with optional("DGPST Speed does not compute in bf16"):
                from comfy.cli_args import args

                flags = {name for name, value in vars(args).items() if value}
                bf16 = not flags & {"force_fp32", "fp32_unet"}
                return cls(preset, bf16, bf16 and "fp32_vae" not in flags)
        return cls(preset)

    @classmethod
    def of(cls, model: Any) -> "Pace":
        return model.get_attachment(_KEY) or cls()

    def applied_to(self, model: Any) -> Any:
        from comfy.patcher_extension import WrappersMP

        model = guarded(model)
        model.set_attachments(_KEY, self)
        for kind, wrapper, wanted in (
            (WrappersMP.CALC_COND_BATCH, _in_bf16 if self.bf16 else _in_fp32, model.load_device.type == "cpu"),
            (WrappersMP.OUTER_SAMPLE, _with_fewer_calls, self.preset == "fast"),
        ):
            model.remove_wrappers_with_key(kind, _KEY)
            if wanted:
                model.add_wrapper_with_key(kind, _KEY, wrapper)
        with optional("Unload Models does not free the bf16 weights"):
            from comfy.patcher_extension import CallbacksMP

            model.add_callback_with_key(CallbacksMP.ON_DETACH, _KEY, _on_detach)
        if model.load_device.type == "cpu":
            options = model.model_options["transformer_options"]
            options.setdefault("optimized_attention_override", cpu.cpu_attention)
        return model


def _on_detach(model: Any, unloading: bool) -> None:
    if unloading:
        cpu.drop_copies()


def _in_bf16(executor: Any, model: Any, conds: list[Any], x: Tensor, sigma: Tensor, options: Any, *rest: Any) -> Any:
    """Around the UNet and every ControlNet."""
    hooked = any(cond.get("hooks") is not None for side in conds for cond in side or ())
    in_place = hooked or model.current_patcher.weight_inplace_update
    with cpu.in_bf16(keep_copies=not in_place and not is_compiled(options)):
        return executor(model, conds, x, sigma, options, *rest)


def _in_fp32(executor: Any, model: Any, conds: list[Any], x: Tensor, sigma: Tensor, options: Any, *rest: Any) -> Any:
    with nullcontext() if is_compiled(options) else cpu.InFp32():
        return executor(model, conds, x, sigma, options, *rest)


def _with_fewer_calls(executor: Any, noise: Tensor, latent: Tensor, sampler: Any, *args: Any, **kwargs: Any) -> Any:
    from comfy.samplers import KSAMPLER

    if getattr(getattr(sampler, "sampler_function", None), "__module__", "").startswith("comfy."):
        if sampler_name(sampler) == "euler" and not sampler.extra_options:
            sampler = KSAMPLER(_fast_euler, inpaint_options=sampler.inpaint_options)
        else:
            logging.info("DGPST: the fast preset shortens only the euler and ddim samplers; this one runs in full.")
    return executor(noise, latent, sampler, *args, **kwargs)


def denoiser(network: Any, extra_args: dict[str, Any]) -> ddim.Denoiser:
    """From what ComfyUI hands a sampler function."""
    return lambda x, sigma: network(x, x.new_full((len(x),), sigma), **extra_args)


def _fast_euler(network: Any, x: Tensor, sigmas: Tensor, extra_args: Any, callback: Any, **_: Any) -> Tensor:
    def report(index: int, prediction: Tensor) -> None:
        callback({"i": index, "x": prediction, "denoised": prediction, "sigma": sigmas[index]})

    return ddim.sample(denoiser(network, extra_args), x, sigmas.tolist(), report, "fast")
