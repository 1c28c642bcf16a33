"""Keeps Torch Compile Model true to our patches.

That node drops the guards on `transformer_options`, so a compiled UNet goes on using the patches of its first run.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.torch_helpers.torch_compile import COMPILE_KEY, TORCH_COMPILE_KWARGS, apply_torch_compile_factory


def _wrappers(model_options: dict[str, Any]) -> dict[str, list[Any]]:
    return model_options["transformer_options"].get("wrappers", {}).get(WrappersMP.APPLY_MODEL, {})


def is_compiled(model_options: dict[str, Any]) -> bool:
    return bool(_wrappers(model_options).get(COMPILE_KEY))


def restore_guards(guider: Any) -> None:
    """For this run alone, compile with the same back end and every guard."""
    options = guider.model_options
    if is_compiled(options):
        chosen = options[TORCH_COMPILE_KWARGS]
        unet = guider.model_patcher.get_model_object("diffusion_model")
        compiled = torch.compile(unet, backend=_own_backend(chosen["backend"]), dynamic=chosen["dynamic"])
        _wrappers(options)[COMPILE_KEY] = [apply_torch_compile_factory({"diffusion_model": compiled})]


@cache
def _own_backend(name: str) -> Callable[..., Any]:
    """Compiled code is looked up by back end, so under our own we never meet code that lacks its guards."""

    def backend(graph: Any, inputs: Any) -> Any:
        return torch._dynamo.lookup_backend(name)(graph, inputs)

    return backend


def uncompiled(model: Any) -> None:
    model.remove_wrappers_with_key(WrappersMP.APPLY_MODEL, COMPILE_KEY)
