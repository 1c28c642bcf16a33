"""The device that a command works on: checked before any model loads, and told to the user."""

import os
import re
import shutil
import sys
from importlib.util import find_spec

import torch

from ..errors import InputError
from ..models.devices import chosen_device
from ..models.installation import pip_line

_CUDA_BUILDS = "https://download.pytorch.org/whl/cu130"


def announced_device(name: str) -> torch.device:
    """`name` is the value of --device."""
    device = _usable(name)
    if device.type == "cuda":
        # accelerate, and whatever else says only "cuda", then means this card.
        torch.cuda.set_device(device)
        words = f"{device} ({torch.cuda.get_device_name(device)})"
    else:
        words = "the CPU" if device.type == "cpu" else str(device)
    advice = _idle_card() if name == "auto" and device.type == "cpu" else ""
    print(f"dgpst: using {words}.{advice}", file=sys.stderr)
    return device


def _usable(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|(cuda|xpu)(:\d+)?", name):
        raise InputError(f"--device {name} names no device; choose from {_choices()}.")
    rank = os.environ.get("LOCAL_RANK")
    if rank and ":" in name:
        raise InputError(
            "The launcher gives each process its own card; choose the cards there, and leave out --device."
        )
    wanted = None if name == "auto" else name
    if rank and name in ("auto", "cuda") and torch.cuda.is_available():
        wanted = f"cuda:{int(rank) % torch.cuda.device_count()}"
    try:
        device = chosen_device(wanted)
    except InputError as error:
        advice = _idle_card() if name.startswith("cuda") else ""
        raise InputError(f"--device {name} is not available here; choose from {_choices()}.{advice}") from error
    try:
        # PyTorch lists a card that is too old or too new for it, and fails at the first sum.
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        raise InputError(
            f"PyTorch cannot compute on {device} ({str(error).strip().splitlines()[0]}); "
            "install a build for this card from pytorch.org/get-started, or add --device cpu."
        ) from error
    return device


def _choices() -> str:
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    others = [name for name, backend in (("mps", torch.backends.mps), ("xpu", torch.xpu)) if backend.is_available()]
    return ", ".join(["auto", "cpu", *cards, *others])


def _idle_card() -> str:
    """Why an NVIDIA card that is here cannot be used, and the remedy. Its driver brings nvidia-smi."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or torch.cuda.is_available() or not shutil.which("nvidia-smi"):
        return ""
    if torch.version.cuda:
        return f" PyTorch for CUDA {torch.version.cuda} cannot reach the NVIDIA card; update the card's driver."
    family = [name for name in ("torch", "torchvision", "torchaudio") if find_spec(name)]
    return (
        " There is an NVIDIA driver, but this PyTorch was built without CUDA. To use the card, "
        f"run `{pip_line('uninstall', '-y', *family)}`, "
        f"then `{pip_line('install', *family, '--index-url', _CUDA_BUILDS)}` (cu126 for a GTX 10 series or older)."
    )
