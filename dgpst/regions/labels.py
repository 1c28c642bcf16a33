"""The parts of a portrait, and their numbers in CelebAMask-HQ's label maps."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError

LABELS: dict[str, tuple[int, ...]] = {
    "background": (0,),
    "skin": (1, 2),
    "glasses": (3,),
    "eyes": (4, 5),
    "brows": (6, 7),
    "ears": (8, 9, 15),
    "mouth": (10,),
    "lips": (11, 12),
    "hair": (13,),
    "hat": (14,),
    "neck": (17, 16),
    "clothes": (18,),
    "beard": (),
}
"""`skin` is the face, `neck` is all other bare skin, and `mouth` is what shows between the lips.

CelebAMask-HQ counts a beard as skin, so it has no number of its own.
"""
PARTS = tuple(LABELS)
LABEL_COUNT = 19


def indices(*names: str) -> list[int]:
    """The channels of these parts in a map with one channel for each of PARTS."""
    if unknown := [name for name in names if name not in PARTS]:
        raise InputError(f"'{unknown[0]}' is not a part of a portrait; choose from {', '.join(PARTS)}.")
    return [PARTS.index(name) for name in names]


def from_labels(labels: Tensor) -> Tensor:
    """A B1HW map of CelebAMask-HQ numbers as one channel for each part."""
    return torch.cat([torch.isin(labels, labels.new_tensor(numbers)) for numbers in LABELS.values()], dim=1).float()


def one_hot(labels: Tensor) -> Tensor:
    """A B1HW map of CelebAMask-HQ numbers as one channel for each number."""
    return (labels == torch.arange(LABEL_COUNT, device=labels.device).view(-1, 1, 1)).float()


def read_labels(path: Path) -> Tensor:
    """A label map's own numbers, as 11HW. Nothing may convert it: a palette's indices are the labels."""
    try:
        numbers = np.atleast_3d(np.array(Image.open(path)))[..., 0].astype(np.int32)
    except OSError as error:
        raise InputError(f"{path} is not a readable picture; a PNG of CelebAMask-HQ labels is needed.") from error
    if numbers.max() >= LABEL_COUNT:
        raise InputError(f"{path} has values up to {numbers.max()}; a label map has CelebAMask-HQ's numbers, 0 to 18.")
    return torch.from_numpy(numbers).byte()[None, None]


def painted(regions: Tensor, mask: Tensor, name: str) -> Tensor:
    """The same parts, with what a mask of their size covers declared to be this one."""
    result = regions * (1 - mask)
    result[:, indices(name)] += mask
    return result
