"""Label maps: PNG files in which each pixel holds one of CelebAMask-HQ's numbers."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..imaging.images import Size, check_same_frame

LABEL_COUNT = 19


def read_labels(path: Path, picture: Size | None = None) -> Tensor:
    """A label map's own numbers, as 11HW. Nothing may convert it: a palette's indices are the labels.

    With the size of its `picture`, a map of another shape is refused.
    """
    try:
        numbers = np.atleast_3d(np.array(Image.open(path)))[..., 0].astype(np.int32)
    except OSError as error:
        raise InputError(f"{path} is not a readable picture; a PNG of CelebAMask-HQ labels is needed.") from error
    if numbers.max() >= LABEL_COUNT:
        raise InputError(f"{path} has values up to {numbers.max()}; a label map has CelebAMask-HQ's numbers, 0 to 18.")
    if picture:
        check_same_frame(f"The label map {path}", (len(numbers), numbers.shape[1]), "its picture", picture)
    return torch.from_numpy(numbers).byte()[None, None]


def is_label_map(path: Path, may_be_rgb: bool) -> bool:
    """No photo is as dark as a label map. Without `may_be_rgb`, a colour file is passed over unread."""
    try:
        with Image.open(path) as image:
            return (may_be_rgb or len(image.getbands()) == 1) and read_labels(path) is not None
    except (InputError, OSError):
        return False
