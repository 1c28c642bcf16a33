"""Reads files of tensors, without running code from them."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..errors import InputError

SAFETENSORS = (".safetensors", ".sft")
WEIGHT_SUFFIXES = frozenset({*SAFETENSORS, ".pth", ".pt", ".ckpt", ".bin"})
_TENSORS_AT_ONCE = 32

Weights = dict[str, Tensor]


def read_weights(path: Path) -> Weights:
    """A file's tensors. Pickles go through PyTorch's restricted reader, which runs no code from them."""
    try:
        if path.suffix.lower() in SAFETENSORS:
            return load_file(path)
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is damaged or holds code beside its tensors, so it was not loaded") from error
    except (SafetensorError, RuntimeError, OSError, EOFError, KeyError, IndexError) as error:
        raise InputError(f"{path} is cut short or is not a weights file") from error
    return dict(loaded.get("state_dict", loaded)) if isinstance(loaded, Mapping) else {}


def read_converted(path: Path, prefix: str, dtype: torch.dtype) -> Weights:
    """The tensors under `prefix` in another type, without ever holding much of the file beside them."""
    weights = {name: tensor for name, tensor in read_weights(path).items() if name.startswith(prefix)}
    if path.suffix.lower() not in SAFETENSORS:
        return {name: tensor.to(dtype) for name, tensor in weights.items()}
    names, weights = list(weights), {}
    # A file's pages stay in memory for as long as it is open.
    for start in range(0, len(names), _TENSORS_AT_ONCE):
        with safe_open(path, "pt") as file:
            for name in names[start : start + _TENSORS_AT_ONCE]:
                weights[name] = file.get_tensor(name).to(dtype, copy=True)
    return weights
