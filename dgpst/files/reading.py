"""Reads picture files, through libvips, and through libheif for the HEIC that libvips' wheels lack."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
import pyvips
import torch
from PIL import Image, ImageOps
from PIL.ExifTags import Base
from torch import Tensor

from ..errors import InputError, note
from .folders import FORMATS
from .given import as_path
from .metadata import Metadata, tiff_tags
from .picture import Picture
from .profiles import Profile, as_srgb

MOST_PIXELS = 150_000_000
_LAB, _END_OF_JPEG = 8, b"\xff\xd9"
_REC_2020_PRIMARIES, _P3_PRIMARIES, _HDR_TRANSFERS = 9, 12, (16, 18)

# The cache would keep every picture of a folder in memory, and serve a file that has since changed.
pyvips.cache_set_max(0)


def read_picture(path: str | Path) -> Picture:
    path = as_path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}; a {FORMATS} picture is needed.")
    name: Any = os.fsencode(path)
    try:
        with path.open("rb") as file:
            return _read(file, lambda: pyvips.Source.new_from_file(name), str(path))
    except OSError as error:
        raise InputError(f"{path} could not be read ({error.strerror or error}).") from error


def read_pil(image: Image.Image) -> Picture:
    """As if it had been saved and read."""
    file = io.BytesIO()
    try:
        upright: Any = ImageOps.exif_transpose(image)
        mode = "RGBA" if upright.has_transparency_data else "RGB" if upright.mode in ("YCbCr", "HSV") else upright.mode
        upright.convert(mode).save(file, "TIFF", compression="raw")
    except (OSError, ValueError) as error:
        raise _damaged("The PIL image", error) from error
    return _read(file, lambda: pyvips.Source.new_from_memory(file.getvalue()), "The PIL image")


def read_mask(path: str | Path) -> Tensor:
    return mask_of(read_picture(path))


def mask_of(picture: Picture) -> Tensor:
    """White is on; black or transparent is off."""
    pixels = picture.pixels
    return pixels[:, :3].mean(1, keepdim=True) * (pixels[:, 3:] if pixels.shape[1] == 4 else 1)


def _read(file: BinaryIO, source: Callable[[], Any], name: str) -> Picture:
    notes: list[str] = []
    try:
        file.seek(0)
        kind = pillow_heif.get_file_mimetype(file)
        if kind == "image/avif-sequence":
            raise _animation(name)
        image = _heic(file, name) if kind.startswith("image/hei") else _decoded(file, source(), name)
        image = _with_coded_colours(image, file, kind, name)
        if image.get_n_pages() > 1:
            notes.append(f"{name} holds {image.get_n_pages()} pictures; only the first is used.")
        metadata, damaged = Metadata.of(image, file)
        notes.extend(f"{name} has damaged {part} metadata, which the result will lack." for part in damaged)
        image = _as_integers(_without_extra_channels(image, file, name, notes), name, notes).autorot()
        bits = 8 if image.format == "uchar" else 16
        profile = Profile.of(image)
        array = as_srgb(image, bits, convert=not (profile and profile.is_srgb)).numpy()
    except pyvips.Error as error:
        reason = (error.detail.strip() or error.message).splitlines()[0]
        raise _damaged(name, reason) from error
    array = array.reshape(image.height, image.width, -1)[..., :4]
    array = array[..., :3] if array[..., 3:].min(initial=2**bits - 1) == 2**bits - 1 else array
    pixels = torch.from_numpy(np.divide(array, 2**bits - 1, dtype=np.float32))[None].movedim(-1, 1)
    for message in notes:
        note(message)
    return Picture(pixels, bits, tuple(notes), profile, metadata, name)


def _damaged(name: str, reason: object) -> InputError:
    return InputError(f"{name} is damaged or not a picture ({reason}); save it as {FORMATS}.")


def _animation(name: str) -> InputError:
    return InputError(f"{name} is an animation; save its frames as separate pictures, or load it as a video.")


def _png_head(file: BinaryIO) -> bytes:
    """The chunks before the pixels."""
    file.seek(0)
    return file.read(1 << 16).partition(b"IDAT")[0] if file.read(4) == b"\x89PNG" else b""


def _check_size(name: str, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{name} is {width}x{height}; the most is {MOST_PIXELS // 10**6} megapixels.")


def _decoded(file: BinaryIO, source: Any, name: str) -> Any:
    try:
        image: Any = pyvips.Image.new_from_source(source, "", fail_on="error", access="sequential")
    except pyvips.Error:
        if tiff_tags(file).get(Base.PhotometricInterpretation) != _LAB:
            raise
        return _eight_bit_lab(file, name)
    _check_size(name, image.width, image.height)
    loader = image.get("vips-loader")
    if b"acTL" in _png_head(file) or (loader.startswith(("gif", "webp")) and image.get_n_pages() > 1):
        raise _animation(name)
    try:
        return image.copy_memory()
    except pyvips.Error:
        if not loader.startswith("jpeg"):
            raise
        # Some cameras leave out the end marker. A file that is really cut short then still gives a warning.
        file.seek(0)
        ended: Any = pyvips.Image.new_from_buffer(file.read() + _END_OF_JPEG, "", fail_on="warning")
        return ended.copy_memory()


def _eight_bit_lab(file: BinaryIO, name: str) -> Any:
    """libvips 8.18 cannot open these."""
    with Image.open(file) as opened:
        _check_size(name, *opened.size)
        across, down = (float(dpi) / 25.4 for dpi in opened.info.get("dpi", (72, 72)))
        srgb: Any = pyvips.Image.new_from_array(np.array(opened.convert("RGB")), interpretation="srgb")
    return srgb.copy(xres=across, yres=down)


def _heic(file: BinaryIO, name: str) -> Any:
    """libheif joins the tiles and turns the picture upright."""
    try:
        heic = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
        _check_size(name, *heic.size)
        image: Any = pyvips.Image.new_from_array(np.asarray(heic), interpretation="auto")
    except InputError:
        raise
    except (ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise _damaged(name, str(error).strip()) from error
    for key, field in (("icc_profile", "icc-profile-data"), ("exif", "exif-data"), ("xmp", "xmp-data")):
        if heic.info.get(key):
            image.set_type(pyvips.GValue.blob_type, field, heic.info[key])
    # The EXIF tag only repeats the turn that libheif has made.
    image.remove("orientation")
    image.set_type(pyvips.GValue.gint_type, "n-pages", len(heic))
    return image


def _with_coded_colours(image: Any, file: BinaryIO, kind: str, name: str) -> Any:
    """HEIC, AVIF and PNG may name their colours by the numbers of ITU-T H.273, in place of a profile."""
    file.seek(0)
    if kind:
        nclx = pillow_heif.open_heif(file).info.get("nclx_profile", {})
        primaries, transfer = nclx.get("color_primaries"), nclx.get("transfer_characteristics")
    else:
        primaries, transfer = _png_head(file).partition(b"\0\0\0\4cICP")[2][:2] or (None, None)
    if transfer in _HDR_TRANSFERS:
        raise InputError(f"{name} is an HDR picture; export it for a standard display first.")
    if image.get_typeof("icc-profile-data") or primaries not in (_P3_PRIMARIES, _REC_2020_PRIMARIES):
        return image
    if primaries == _REC_2020_PRIMARIES:
        raise InputError(f"{name} has Rec. 2020 colours and no profile; export it with one, or as sRGB.")
    image = image.copy()
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", pyvips.Image.profile_load("p3"))
    return image


def _without_extra_channels(image: Any, file: BinaryIO, name: str, notes: list[str]) -> Any:
    """A TIFF says which of its extra channels is alpha. Photoshop keeps saved selections in the others."""
    kinds = tiff_tags(file).get(Base.ExtraSamples, ()) if image.hasalpha() else ()
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    if all(kinds):
        return image
    notes.append(f"{name} has a saved selection or spot channel, which is ignored.")
    first = image.bands - len(kinds)
    alpha = [image[first + index] for index, kind in enumerate(kinds) if kind][:1]
    return image[:first].bandjoin(alpha) if alpha else image[:first]


def _as_integers(image: Any, name: str, notes: list[str]) -> Any:
    """libvips takes floats for linear light or for 0 to 255, whatever their profile says."""
    if image.coding == "labq" or image.interpretation in ("lab", "labs"):
        return image.colourspace("lab").icc_export(output_profile="srgb", depth=16)
    if image.format in ("uchar", "ushort"):
        return image
    if image.format not in ("float", "double") or not image.avg() <= 1:
        raise InputError(f"{name} holds values beyond black and white; save it with 8 or 16 bits, or from 0 to 1.")
    if not image.get_typeof("icc-profile-data"):
        notes.append(f"{name} has floating-point values and no colour profile; they are taken as sRGB, not as linear.")
    kind = "cmyk" if image.interpretation == "cmyk" else "rgb16" if image.bands >= 3 else "grey16"
    return (image * 65535 + 0.5).cast("ushort").copy(interpretation=kind)
