"""Runs ComfyUI's networks faster on a CPU. Nothing in a network is changed, so its other users see nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ...dgpst.diffusion import kernels

_copies = WeakIdKeyDictionary()
"""Each weight's bf16 copy. Applying a LoRA gives a layer a new weight, so a copy lasts as long as it is true."""


@contextmanager
def in_bf16(keep_copies: bool = True) -> Iterator[None]:
    """Do not keep copies while weights may be changed in place."""
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        if not keep_copies:
            yield
            return
        with _OnCopies():
            yield


def drop_copies() -> None:
    _copies.clear()


def cpu_attention(host: Callable[..., Tensor], *arguments: Any, **options: Any) -> Tensor:
    """An `optimized_attention_override`. ComfyUI's own choice for a CPU is several times slower."""
    unusual = ("mask", "skip_reshape", "skip_output_reshape", "scale", "enable_gqa")
    plain = len(arguments) == 4 and all(options.get(name) is None or options[name] is False for name in unusual)
    return kernels.attention(*arguments) if plain and arguments[0].is_cpu else host(*arguments, **options)


class _OnCopies(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A weight that is not a parameter was made for this call alone, as under fp8 or low VRAM.
        if (func is F.linear or func is F.conv2d) and not kwargs and type(args[1]) is nn.Parameter:
            if func is F.linear:
                return func(args[0], _copy(args[1], Tensor.bfloat16), *args[2:])
            if _is_plain(args):
                x, weight, bias, stride, padding = args[:5]
                kernel = _copy(weight, lambda weight: kernels.pack(weight, stride, padding))
                return kernels.convolve(x, kernel, bias, stride, padding)
        return func(*args, **kwargs or {})


class InFp32(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.conv2d and not kwargs and _is_plain(args) and args[1].dtype == torch.float32:
            return kernels.convolve_fp32(*args[:5])
        return func(*args, **kwargs or {})


def _is_plain(convolution: tuple[Any, ...]) -> bool:
    """By its arguments: without dilation or groups, and with its stride and padding as numbers."""
    return convolution[5:] == ((1, 1), 1) and all(isinstance(pair, tuple) for pair in convolution[3:5])


def _copy(weight: Tensor, make: Callable[[Tensor], Tensor]) -> Tensor:
    address, copy = _copies.get(weight) or (None, weight)
    if address != weight.data_ptr():
        _, copy = _copies[weight] = weight.data_ptr(), make(weight.detach())
    return copy
