"""Picture files, through libvips."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
import torch
from torch import Tensor

from ..errors import InputError
from .atomic import replacing

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff"})
MOST_PIXELS = 150_000_000
_DEEP = frozenset({".png", ".tif", ".tiff"})
_SAVE_OPTIONS = {".jpg": {"Q": 95}, ".jpeg": {"Q": 95}, ".webp": {"lossless": True}, ".png": {"compression": 1}}
_ROWS = 256

# The cache would keep every picture of a folder in memory, and serve a file that has since changed.
pyvips.cache_set_max(0)


@dataclass(frozen=True)
class Picture:
    pixels: Tensor
    """Upright sRGB as a float batch of one, with alpha as a fourth channel if the file has it."""
    bits: int


def pictures_in(folder: Path) -> list[Path]:
    found = [
        p for p in sorted(folder.iterdir()) if p.is_file() and p.suffix.lower() in PICTURE_SUFFIXES and p.name[0] != "."
    ]
    if not found:
        raise InputError(f"{folder} holds no JPEG, PNG, WebP or TIFF picture.")
    return found


def read_picture(path: str | Path) -> Picture:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}; a JPEG, PNG, WebP or TIFF picture is needed.")
    try:
        image: Any = pyvips.Image.new_from_buffer(path.read_bytes(), "", fail_on="error")
        if image.width * image.height > MOST_PIXELS:
            raise InputError(f"{path} is {image.width}x{image.height}; the most is {MOST_PIXELS // 10**6} megapixels.")
        bits = 8 if image.format == "uchar" else 16
        image = image.autorot()
        if image.get_typeof("icc-profile-data"):
            image = image.icc_transform("srgb", embedded=True, depth=bits)
        array = image.colourspace("srgb" if bits == 8 else "rgb16").numpy()
    except OSError as error:
        raise InputError(f"{path} could not be read ({error.strerror}).") from error
    except pyvips.Error as error:
        reason = (error.detail.strip() or error.message).splitlines()[0]
        raise InputError(
            f"{path} is damaged or not a picture ({reason}); save it as JPEG, PNG, WebP or TIFF."
        ) from error
    pixels = torch.from_numpy(array.reshape(image.height, image.width, -1)[..., :4].astype(np.float32))
    return Picture(pixels.div_(2**bits - 1)[None].movedim(-1, 1), bits)


def read_mask(path: str | Path) -> Tensor:
    """White is on; black or transparent is off."""
    pixels = read_picture(path).pixels
    return pixels[:, :3].mean(1, keepdim=True) * (pixels[:, 3:] if pixels.shape[1] == 4 else 1)


def check_writable(path: Path, has_alpha: bool = False) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES or path.is_dir():
        raise InputError(f"{path} is not a name for a picture file; end it in .png, .tif, .webp or .jpg.")
    if has_alpha and path.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError(f"The picture has transparency, which {path} cannot hold; write a .png, .tif or .webp.")


def write_picture(path: str | Path, pixels: Tensor, bits: int = 8) -> None:
    """The file appears whole or not at all. It has 16 bits if asked and its format can hold them."""
    path = Path(path)
    check_writable(path, has_alpha=pixels.shape[1] == 4)
    suffix = path.suffix.lower()
    bits = bits if suffix in _DEEP else 8
    rows = pixels[0].movedim(0, -1)
    array = np.empty(rows.shape, np.uint8 if bits == 8 else np.uint16)
    for top in range(0, len(rows), _ROWS):
        array[top : top + _ROWS] = (rows[top : top + _ROWS].clamp(0, 1) * (2**bits - 1)).round_().cpu().numpy()
    kind = {(8, False): "srgb", (16, False): "rgb16", (8, True): "b-w", (16, True): "grey16"}[bits, array.shape[2] == 1]
    image: Any = pyvips.Image.new_from_array(array, interpretation=kind)
    with replacing(path, pyvips.Error) as partial:
        partial.write_bytes(image.write_to_buffer(suffix, **_SAVE_OPTIONS.get(suffix, {})))
