"""Which device and which half-precision type this machine is fast at."""

import logging
from functools import cache

import torch

from ..settings import Precision


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """In hardware: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and _cpu_has_bf16()


@cache
def _cpu_has_bf16() -> bool:
    if not hasattr(torch.cpu, "get_capabilities"):
        logging.warning("DGPST: this PyTorch does not say whether the CPU has bf16, so fp32 is used; 2.11 does.")
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def compute_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    return torch.float16 if precision == "auto" and device.type != "cpu" else wide_range_dtype(device, precision)


def wide_range_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """For what may overflow fp16, as some VAEs do."""
    return torch.bfloat16 if precision == "auto" and has_bf16(device) else torch.float32
