"""Reads a folder of DGPST weights. This is the only module that knows the authors' key names."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from .adapter import LAYERS
from .errors import InputError
from .wavelet import HINT_CHANNELS

SOURCE = "drive.google.com/drive/folders/1Nj_0tKl-Y76cOnl1BsMqlIBYNlW10TDo"
SD_SOURCE = "huggingface.co/stable-diffusion-v1-5/stable-diffusion-v1-5"
SUFFIXES = frozenset({".safetensors", ".sft", ".pth", ".pt", ".ckpt", ".bin"})

_HINT_KEY = "controlnet_cond_embedding.conv_in.weight"
_ADAPTER_PREFIX = "ip_model.adapter_modules."
_RELEASED_NAMES = ("latest_checkpoint.pth", "diffusion_pytorch_model.safetensors")

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    """Two state dicts for `Adapter`, and one for a diffusers ControlNet."""

    semantic: Weights
    style: Weights
    controlnet: Weights


def read_weights(path: Path) -> Weights:
    """A file's tensors. Pickles go through PyTorch's restricted reader, which runs no code from them."""
    try:
        if path.suffix.lower() in (".safetensors", ".sft"):
            return load_file(path)
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is damaged or holds code beside its tensors, so it was not loaded") from error
    except (SafetensorError, RuntimeError, OSError, EOFError, KeyError, IndexError) as error:
        raise InputError(f"{path} is cut short or is not a weights file") from error
    return dict(loaded.get("state_dict", loaded)) if isinstance(loaded, Mapping) else {}


def load_checkpoint(folder: Path) -> Checkpoint:
    """Find the adapters and the ControlNet among a folder's files by their keys, whatever their names."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; the DGPST weights are the whole folder from {SOURCE}.")
    adapters: dict[Path, Weights] = {}
    controlnets: dict[Path, Weights] = {}
    others: list[str] = []
    # A training run leaves older checkpoints beside the released names, so those names go first and win.
    for path in sorted(folder.iterdir(), key=lambda path: (path.name not in _RELEASED_NAMES, path)):
        if adapters and controlnets and {p.name for p in (*adapters, *controlnets)} == set(_RELEASED_NAMES):
            break
        if path.suffix.lower() not in SUFFIXES or path.name.startswith("."):
            continue
        try:
            weights = read_weights(path)
        except InputError as error:
            others.append(str(error))
            continue
        if any(str(key).startswith(_ADAPTER_PREFIX) for key in weights):
            adapters[path] = weights
        elif _HINT_KEY not in weights:
            others.append(f"{path.name} is some other model")
        elif (channels := weights[_HINT_KEY].shape[1]) != HINT_CHANNELS:
            others.append(f"{path.name} is a ControlNet with {channels} hint channels")
        else:
            controlnets[path] = weights
    path = _only(adapters, "the DGPST adapters (latest_checkpoint.pth)", folder, others)
    controlnet = _only(controlnets, "the 9-channel ControlNet (diffusion_pytorch_model.safetensors)", folder, others)
    return Checkpoint(
        semantic=_adapter(adapters[path], "image_proj_model", "ips", path),
        style=_adapter(adapters[path], "image_proj_model2", "ip", path),
        controlnet=controlnets[controlnet],
    )


def unfit_controlnet() -> InputError:
    """For a host that finds the ControlNet's tensors do not fill its network exactly."""
    return InputError(
        f"The ControlNet among the DGPST weights lacks tensors or is not for SD 1.5; download it again from {SOURCE}."
    )


def _only(found: Mapping[Path, Weights], needed: str, folder: Path, others: list[str]) -> Path:
    if not found:
        seen = f" ({'; '.join(others)})" if others else ""
        raise InputError(f"{folder} lacks {needed}{seen}: download it from {SOURCE}.")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise InputError(f"{folder} holds {needed} more than once ({names}); give each set of weights its own folder.")
    return next(iter(found))


def _adapter(weights: Weights, projection: str, suffix: str, path: Path) -> Weights:
    names = {f"proj.{n}.{p}": f"ip_model.{projection}.proj.{n}.{p}" for n in (0, 2, 3) for p in ("weight", "bias")}
    names |= {f"to_{s}.{n}.weight": f"{_ADAPTER_PREFIX}{n}.to_{s}_{suffix}.weight" for s in "kv" for n in LAYERS}
    if missing := [theirs for theirs in names.values() if theirs not in weights]:
        raise InputError(
            f"{path} lacks {len(missing)} of the adapters' tensors, such as {missing[0]}; "
            f"download it again from {SOURCE}."
        )
    return {ours: weights[theirs].float() for ours, theirs in names.items()}
