"""Whose look the diffusion engine takes from a reference of several people, where nobody has been chosen."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from ..imaging.images import paired_count, resample, size_of
from ..regions.close_up import CloseUp
from .portrait import Portrait


def on_largest(image: Tensor, analyse: Callable[[int], Portrait], mask: Tensor | None) -> tuple[CloseUp, Tensor | None]:
    """A reference's close-up and mask. Unless `mask` leaves something out, the new one hides all but the largest."""
    analyse = cache(analyse)
    close_up, items = CloseUp.of(image, analyse, mask), range(paired_count(image=image, mask=mask))
    if (mask is not None and mask.min() < 1) or not any(analyse(n).people.several for n in items):
        return close_up, mask
    mask = torch.cat([resample(analyse(n).largest().visible(), size_of(image)).to(image) for n in items])
    return CloseUp.of(image, analyse, mask), mask
