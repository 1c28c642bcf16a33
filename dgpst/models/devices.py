"""Which device and which half-precision type this machine is fast at."""

from functools import cache

import torch

from ..errors import InputError, note
from ..settings import Precision, check_choice


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def chosen_device(name: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=name).device if name else best_device()
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"The device {name!r} is not available here; use 'cpu', or leave it out.") from error


def has_bf16(device: torch.device) -> bool:
    """In hardware: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and _cpu_has_bf16()


@cache
def _cpu_has_bf16() -> bool:
    if not hasattr(torch.cpu, "get_capabilities"):
        note("This PyTorch does not say whether the CPU has bf16, so fp32 is used. Update to 2.11 or later.")
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def compute_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    return torch.float16 if precision == "auto" and device.type != "cpu" else wide_range_dtype(device, precision)


def wide_range_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """For what may overflow fp16, as some VAEs do."""
    check_choice("precision", precision, Precision)
    return torch.bfloat16 if precision == "auto" and has_bf16(device) else torch.float32
