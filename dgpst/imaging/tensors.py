"""Small things that would make the CPU wait for a card: it does at each list of indices, and each new constant."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import Any

import torch
from torch import Tensor


def summed(values: Tensor, channels: Iterable[int]) -> Tensor:
    """These channels added up, as one. It may share the memory of `values`: never change it in place."""
    planes = [values.narrow(1, channel, 1) for channel in channels]
    return reduce(torch.add, planes) if planes else torch.zeros_like(values[:, :1])


def constant(numbers: tuple[Any, ...], like: Tensor) -> Tensor:
    """Of the type and on the device of `like`. It is kept for the next caller: never change it in place."""
    return _constant(numbers, like.dtype, like.device)


@lru_cache(maxsize=256)
@torch.inference_mode(False)
def _constant(numbers: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(numbers, dtype=dtype, device=device)
