"""Regions to and from label maps in CelebAMask-HQ's numbering, and a painted correction of them."""

from functools import reduce

import torch
from torch import Tensor

from ..files.labels import LABEL_COUNT
from ..imaging.images import resample
from ..imaging.tensors import summed
from .parts import CHANNELS, indices


def from_labels(labels: Tensor) -> Tensor:
    """A B1HW map of CelebAMask-HQ numbers as one channel for each part."""
    nowhere = torch.zeros_like(labels, dtype=torch.bool)
    parts = (reduce(torch.logical_or, (labels == one for one in part.labels), nowhere) for part in CHANNELS.values())
    return torch.cat(list(parts), dim=1).float()


def to_labels(regions: Tensor, size: tuple[int, int]) -> Tensor:
    """B1HW CelebAMask-HQ numbers. A part with several numbers (left and right, say) takes the first."""
    labels = torch.zeros(len(regions), 1, *size, dtype=torch.uint8, device=regions.device)
    best = torch.zeros_like(labels, dtype=regions.dtype)
    for name, part in CHANNELS.items():
        if part.labels:
            share = resample(summed(regions, indices(name, "beard") if name == "skin" else indices(name)), size)
            labels.masked_fill_(share > best, part.labels[0])
            best = torch.maximum(best, share)
    return labels


def one_hot(labels: Tensor) -> Tensor:
    """A B1HW map of CelebAMask-HQ numbers as one channel for each number."""
    return (labels == torch.arange(LABEL_COUNT, device=labels.device).view(-1, 1, 1)).float()


def painted(regions: Tensor, mask: Tensor, name: str) -> Tensor:
    """The same regions, with what a mask of their size covers declared to be this part."""
    result = regions * (1 - mask)
    result[:, indices(name)] += mask
    return result
