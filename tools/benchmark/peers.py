"""The global colour matches that users have today, as functions from two BCHW pictures to one."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch
from comfyui import COMFYUI
from torch import Tensor

Method = Callable[[Tensor, Tensor], Tensor]


def import_comfyui() -> bool:
    """Make ComfyUI's modules importable in this process."""
    if COMFYUI:
        sys.path.insert(0, str(COMFYUI))
        import_module("comfy.cli_args").args.cpu = not torch.cuda.is_available()
    return COMFYUI is not None


def transfer_color(*methods: str) -> dict[str, Method]:
    """ComfyUI's own node."""
    if not import_comfyui():
        print("Transfer Color is left out: set COMFYUI_PATH to a ComfyUI installation.", file=sys.stderr)
        return {}
    node = import_module("comfy_extras.nodes_post_processing").ColorTransfer

    def run(method: str, content: Tensor, reference: Tensor) -> Tensor:
        pictures = content.movedim(1, -1), reference.movedim(1, -1)
        return node.execute(*pictures, method, {"source_stats": "per_frame"}).args[0].movedim(-1, 1)

    return {f"Transfer Color, {method}": partial(run, method) for method in methods}


def color_matcher(*methods: str) -> dict[str, Method]:
    """GPL-3, so it is imported here only, and only if it is installed."""
    if not find_spec("color_matcher"):
        print("color-matcher is left out: pip install color-matcher.", file=sys.stderr)
        return {}
    matcher = import_module("color_matcher").ColorMatcher

    def run(method: str, content: Tensor, reference: Tensor) -> Tensor:
        source, target = (x[0].movedim(0, -1).double().numpy() for x in (content, reference))
        return torch.from_numpy(matcher().transfer(source, target, method)).float().movedim(-1, 0)[None]

    return {f"color-matcher, {method}": partial(run, method) for method in methods}
