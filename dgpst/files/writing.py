"""Writes picture files, through libvips."""

from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from torch import Tensor

from ..errors import InputError, note
from .atomic import replacing
from .given import ImageLike, as_image, as_path, as_picture
from .picture import Picture

WRITE_SUFFIXES = {
    ".jpg": {"Q": 95},
    ".jpeg": {"Q": 95},
    ".png": {"compression": 1},
    ".tif": {},
    ".tiff": {},
    ".webp": {"lossless": True},
}
"""With libvips' options for each."""
_JPEG, _TIFF = (".jpg", ".jpeg"), (".tif", ".tiff")
_ROWS = 32
_JPEG_XMP = 60_000
"""Bytes."""


def check_format(path: Path, has_alpha: bool = False) -> None:
    if path.suffix.lower() not in WRITE_SUFFIXES or path.is_dir():
        raise InputError(f"{path} is not a name for a picture file; end it in .png, .tif, .webp or .jpg.")
    if has_alpha and path.suffix.lower() in _JPEG:
        raise InputError(f"The picture has transparency, which {path} cannot hold; write it as PNG or TIFF.")


def write_picture(
    path: str | Path,
    pixels: ImageLike,
    bits: int | None = None,
    *,
    source: Picture | None = None,
    keep_location: bool = False,
) -> None:
    """The file appears whole or not at all. It has 16 bits if asked and its format can hold them.

    It takes its depth, colour profile and metadata from `source`, the picture that it was made from.
    """
    path, picture = as_path(path), as_picture(pixels)
    pixels = as_image(picture or pixels, "picture", keep_grey=True)
    data = encoded(path, pixels, bits, picture if source is None else source, keep_location)
    with replacing(path) as partial:
        partial.write_bytes(data)


def encoded(path: Path, pixels: Tensor, bits: int | None, source: Picture | None, keep_location: bool) -> bytes:
    """The content of a file of this name."""
    if len(pixels) != 1:
        raise InputError(f"{path} holds one picture, and this is a batch of {len(pixels)}; write each on its own.")
    if bits not in (None, 8, 16) or not isinstance(source, Picture | None):
        raise InputError("A picture is written with 8 or 16 bits, and its source is what read_picture gave.")
    pixels = pixels[:, :3] if pixels.shape[1] == 4 and pixels[:, 3].min() >= 1 else pixels
    check_format(path, has_alpha=pixels.shape[1] == 4)
    suffix, metadata = path.suffix.lower(), source and source.metadata
    bits = (bits or (source.bits if source else 8)) if suffix in (".png", *_TIFF) else 8
    profile = source.profile if source and pixels.shape[1] > 1 else None
    profile = None if profile and profile.is_cmyk and suffix not in (*_JPEG, *_TIFF) else profile
    try:
        if profile is None or profile.is_srgb:
            image = _as_vips(pixels, bits)
        else:
            deep = _as_vips(pixels, 16)
            image = profile.restored(deep[:3]).bandjoin(deep[3]) if deep.bands == 4 else profile.restored(deep)
            image = image if bits == 16 else (image / 257 + 0.5).cast("uchar")
            image = image.copy(interpretation="cmyk" if profile.is_cmyk else "srgb" if bits == 8 else "rgb16")
        # Whatever came along from the file's own pixels goes; what is to stay is attached below.
        image = image.copy()
        for name in image.get_fields():
            image.remove(name)
        image = metadata.attached(image, keep_location, with_xmp=suffix != ".png") if metadata else image
        if profile:
            image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile.data)
        data = image.write_to_buffer(suffix, **WRITE_SUFFIXES[suffix])
    except pyvips.Error as error:
        raise InputError(f"{path} could not be written ({' '.join(str(error).split())}).") from error
    if metadata is None:
        return data
    if suffix in _JPEG and len(metadata.xmp.get(keep_location, b"")) > _JPEG_XMP:
        note(f"{path} lacks the picture's XMP, which is more than a JPEG holds; a .png or .tif would keep it.")
    if suffix == ".png":
        return metadata.added_to_png(data, keep_location)
    return metadata.added_to_tiff(data, keep_location) if suffix in _TIFF else data


def _as_vips(pixels: Tensor, bits: int) -> Any:
    rows = pixels[0].detach().movedim(0, -1)
    array = np.empty(rows.shape, np.uint8 if bits == 8 else np.uint16)
    # Through NumPy, which keeps to one core while the next picture is worked on.
    for top in range(0, len(rows), _ROWS):
        strip = rows[top : top + _ROWS].cpu().numpy().clip(0, 1)
        array[top : top + _ROWS] = np.rint(np.multiply(strip, 2**bits - 1, out=strip), out=strip)
    kind = {(8, False): "srgb", (16, False): "rgb16", (8, True): "b-w", (16, True): "grey16"}[bits, array.shape[2] == 1]
    return pyvips.Image.new_from_array(array, interpretation=kind)
