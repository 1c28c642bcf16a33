"""Reads files of tensors, without running code from them."""

import pickle
import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..errors import InputError

SAFETENSORS = (".safetensors", ".sft")
WEIGHT_SUFFIXES = frozenset({*SAFETENSORS, ".pth", ".pt", ".ckpt", ".bin"})
_TENSORS_AT_ONCE = 32

Weights = dict[str, Tensor]


class _Ignored:
    """Takes the place of an object in a pickle, and does nothing with what it is given."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


# Lightning saves its callback and its best score beside SD 1.5's tensors. ComfyUI passes over the same names.
_BOOKKEEPING: list[Any] = [
    type(name, (_Ignored,), {"__module__": module})
    for module, name in (
        ("pytorch_lightning.callbacks.model_checkpoint", "ModelCheckpoint"),
        ("numpy", "dtype"),
        ("numpy.core.multiarray", "scalar"),
        ("numpy._core.multiarray", "scalar"),
    )
]
# PyTorch keeps one list of allowed names for all threads.
_ALLOWING = threading.Lock()


def read_weights(path: Path, mapped: bool = False) -> Weights:
    """A file's tensors. Pickles go through PyTorch's restricted reader, which runs no code from them.

    If `mapped`, a pickle's tensors are read only as they are used, so the file must stay while they do.
    """
    try:
        if path.suffix.lower() in SAFETENSORS:
            return load_file(path)
        with _ALLOWING, torch.serialization.safe_globals(_BOOKKEEPING):
            loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped and _can_be_mapped(path))
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is damaged or holds code beside its tensors, so it was not loaded") from error
    except (SafetensorError, RuntimeError, OSError, EOFError, KeyError, IndexError) as error:
        raise InputError(f"{path} is cut short or is not a weights file") from error
    if not isinstance(loaded, Mapping):
        return {}
    inner = next(iter(loaded.values())) if len(loaded) == 1 else loaded.get("state_dict")
    return dict(inner if isinstance(inner, Mapping) else loaded)


def _can_be_mapped(path: Path) -> bool:
    """Not PyTorch's oldest format, nor an archive that was packed again with compression."""
    try:
        with zipfile.ZipFile(path) as archive:
            return all(entry.compress_type == zipfile.ZIP_STORED for entry in archive.infolist())
    except zipfile.BadZipFile:
        return False


def read_converted(path: Path, prefix: str, dtype: torch.dtype) -> Weights:
    """The tensors under `prefix` in another type, without ever holding much of the file beside them."""
    weights = {name: tensor for name, tensor in read_weights(path, mapped=True).items() if name.startswith(prefix)}
    if path.suffix.lower() not in SAFETENSORS:
        return {name: tensor.to(dtype, copy=True) for name, tensor in weights.items()}
    names, weights = list(weights), {}
    # A file's pages stay in memory for as long as it is open.
    for start in range(0, len(names), _TENSORS_AT_ONCE):
        with safe_open(path, "pt") as file:
            for name in names[start : start + _TENSORS_AT_ONCE]:
                weights[name] = file.get_tensor(name).to(dtype, copy=True)
    return weights
