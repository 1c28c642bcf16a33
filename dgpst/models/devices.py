"""Which device and which half-precision type this machine is fast at, and what a device cannot do."""

import re
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from ..errors import InputError, note
from ..settings import Precision, check_choice

_AMD_WITH_BF16 = re.compile(r"gfx(908|90a|9[4-9].|1[1-9]..)")
"""CDNA, and RDNA from its third generation on."""
_NVIDIA_WITH_BROKEN_FP16 = re.compile(r"GTX 16|MX ?[45]50|\bT\d{3,4}\b|CMP 30HX")
"""Turing without tensor cores, whose fp16 convolutions give NaN and so black pictures."""


def best_device() -> torch.device:
    if torch.cuda.is_available():
        # Some of torch.cuda's calls refuse a device without its number.
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def chosen_device(name: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=name).device if name else best_device()
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"The device {name!r} is not available here; use 'cpu', or leave it out.") from error


def has_bf16(device: torch.device) -> bool:
    """In hardware: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        # ROCm gives AMD's own generation as the capability: 10.3 for RDNA2.
        return bool(_AMD_WITH_BF16.match(card.gcnArchName)) if torch.version.hip else card.major >= 8
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and _cpu_has_bf16()


@cache
def _cpu_has_bf16() -> bool:
    if not hasattr(torch.cpu, "get_capabilities"):
        note("This PyTorch does not say whether the CPU has bf16, so fp32 is used. Update to 2.11 or later.")
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_fp16(device: torch.device) -> bool:
    """Sound, and no slower than fp32."""
    if device.type != "cuda" or torch.version.hip:
        return device.type != "cpu"
    card = torch.cuda.get_device_properties(device)
    # Before Volta, only the P100 computes it at full speed.
    return (card.major >= 7 or (card.major, card.minor) == (6, 0)) and not _NVIDIA_WITH_BROKEN_FP16.search(card.name)


def compute_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    return torch.float16 if precision == "auto" and _has_fp16(device) else wide_range_dtype(device, precision)


def stored_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """For large weights. A CPU that is slow at half precision still has twice the room in it."""
    dtype = compute_dtype(device, precision)
    return torch.float16 if (device.type, precision, dtype) == ("cpu", "auto", torch.float32) else dtype


def wide_range_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """For what may overflow fp16, as some VAEs do."""
    check_choice("precision", precision, Precision)
    return torch.bfloat16 if precision == "auto" and has_bf16(device) else torch.float32


class _ResizingOnCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.interpolate:
            return func(args[0].cpu(), *args[1:], **kwargs or {}).to(args[0].device)
        return func(*args, **kwargs or {})


def resizing_on(device: torch.device) -> AbstractContextManager[Any]:
    """Position embeddings are fitted to the grid bicubically, which a Mac can only from torch 2.6 on."""
    return _ResizingOnCpu() if device.type == "mps" else nullcontext()
