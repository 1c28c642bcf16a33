"""A folder of portraits with their label maps: CelebAMask-HQ as it is distributed, or NAME.jpg beside NAME.png."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError, note
from ..imaging.images import Size
from .folders import pictures_in
from .labels import is_label_map, read_labels
from .reading import read_mask

TRAINING_PICTURES = 28_000
"""The paper trains on this many of CelebAMask-HQ. We take the first, and keep the rest for evaluation."""

_PICTURES, _MASKS, _PER_FOLDER, _MASK_SIDE = "CelebA-HQ-img", "CelebAMask-HQ-mask-anno", 2000, 512
_MASK_NAMES = (
    *("skin", "nose", "eye_g", "l_eye", "r_eye", "l_brow", "r_brow", "l_ear", "r_ear"),
    *("mouth", "u_lip", "l_lip", "hair", "hat", "ear_r", "neck_l", "neck", "cloth"),
)
"""Labels 1 to 18. Where masks overlap, the later one wins."""


@dataclass(frozen=True)
class Example:
    picture: Path
    label_map: Path | None = None
    mask_prefix: Path | None = None
    """In CelebAMask-HQ, each part has a file of its own, PREFIX_PART.png."""

    @property
    def labelled(self) -> bool:
        return bool(self.label_map or self.mask_prefix)

    def labels(self, size: Size, picture: Size | None = None) -> Tensor:
        """CelebAMask-HQ's numbers as 11HW. A map that lacks the shape of its `picture` is refused."""
        if self.label_map:
            return F.interpolate(read_labels(self.label_map, picture), size, mode="nearest-exact")
        labels = torch.zeros(1, 1, _MASK_SIDE, _MASK_SIDE, dtype=torch.uint8)
        for number, name in enumerate(_MASK_NAMES, start=1):
            if (file := Path(f"{self.mask_prefix}_{name}.png")).exists():
                labels[F.interpolate(read_mask(file), _MASK_SIDE) > 0] = number
        if not labels.any():
            raise InputError(f"There are no masks {self.mask_prefix}_*.png; unpack all of CelebAMask-HQ.")
        return F.interpolate(labels, size, mode="nearest-exact")


def find_examples(folder: Path, held_out: bool = False) -> list[Example]:
    """`held_out` chooses the part of CelebAMask-HQ that training leaves alone; any other folder is taken whole."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give CelebAMask-HQ, or a folder of NAME.jpg with NAME.png labels.")
    if (folder / _PICTURES).is_dir():
        return _celebamask(folder, held_out)
    files = pictures_in(folder)
    pngs = {path.stem: path for path in files if path.suffix.lower() == ".png"}
    others = {path.stem for path in files if path.suffix.lower() != ".png"}
    lone = [path for stem, path in pngs.items() if stem not in others]
    if orphans := [path for path in lone if is_label_map(path, may_be_rgb=len(lone) < len(pngs))]:
        note(f"Left out {len(orphans)} label maps in {folder} whose photos are gone, such as {orphans[0].name}.")
    portraits = set(lone) - set(orphans)
    return [
        Example(path) if path in portraits else Example(path, pngs.get(path.stem))
        for path in files
        if path in portraits or path.suffix.lower() != ".png"
    ]


def _celebamask(folder: Path, held_out: bool) -> list[Example]:
    numbered = sorted((int(path.stem), path) for path in pictures_in(folder / _PICTURES) if path.stem.isdecimal())
    has_masks = (folder / _MASKS).is_dir()
    examples = [
        Example(path, mask_prefix=folder / _MASKS / f"{number // _PER_FOLDER}/{number:05}" if has_masks else None)
        for number, path in numbered
        if (number >= TRAINING_PICTURES) == held_out
    ]
    if not examples:
        side = "from" if held_out else "below"
        raise InputError(f"{folder / _PICTURES} has no picture numbered {side} {TRAINING_PICTURES}; unpack all of it.")
    return examples
