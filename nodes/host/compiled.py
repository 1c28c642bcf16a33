"""Keeps Torch Compile Model true to our patches.

That node drops the guards on `transformer_options`, so a compiled UNet goes on using the patches of its first run.
Its wrapper and its settings are told by what they look like, since ComfyUI publishes the names of neither.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from .drift import optional, warn

_UNCOMPILED = "the model runs without Torch Compile"


def _compiling(wrappers: Mapping[str, Mapping[Any, Any]]) -> list[tuple[str, Any]]:
    """The kind and key of each wrapper that runs compiled code."""
    return [(kind, key) for kind in wrappers for key in wrappers[kind] if re.search("torch.?compile", str(key), re.I)]


def _wrappers(model_options: dict[str, Any]) -> dict[str, dict[Any, Any]]:
    return model_options["transformer_options"].get("wrappers", {})


def is_compiled(model_options: dict[str, Any]) -> bool:
    return bool(_compiling(_wrappers(model_options)))


def restore_guards(guider: Any) -> None:
    """For this run alone, compile with the same back end and every guard; failing that, do not compile."""
    options, wrappers = guider.model_options, _wrappers(guider.model_options)
    if not is_compiled(options):
        return
    for kind, key in _compiling(wrappers):
        del wrappers[kind][key]
    chosen = next((value for value in options.values() if isinstance(value, Mapping) and "backend" in value), None)
    if chosen is None:
        warn(_UNCOMPILED, "its back end is not recorded")
        return
    with optional(_UNCOMPILED):
        from comfy_api.torch_helpers import set_torch_compile_wrapper

        again = guider.model_patcher.clone()
        set_torch_compile_wrapper(again, _own_backend(chosen["backend"]), dynamic=chosen.get("dynamic"))
        for kind, key in _compiling(again.wrappers):
            wrappers.setdefault(kind, {})[key] = again.get_wrappers(kind, key)


@cache
def _own_backend(name: str) -> Any:
    """Compiled code is looked up by back end, so under our own we never meet code that lacks its guards."""
    from torch._dynamo import lookup_backend

    def backend(graph: Any, inputs: Any) -> Callable[..., Any]:
        return lookup_backend(name)(graph, inputs)

    return backend


def uncompiled(model: Any) -> None:
    for kind, key in _compiling(model.wrappers):
        model.remove_wrappers_with_key(kind, key)
