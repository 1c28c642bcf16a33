"""Which device and which half-precision type this machine is fast at."""

import torch

from .settings import Precision


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def compute_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """Half precision only where the hardware has it: emulated bf16 is slower than fp32."""
    if precision == "fp32":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
