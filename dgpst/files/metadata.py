"""What a result keeps of its source besides pixels: dpi, credit, dates, caption and camera data."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, BinaryIO

import pyvips
from PIL import Image, IptcImagePlugin, JpegImagePlugin
from PIL.ExifTags import IFD, Base
from PIL.PngImagePlugin import putchunk

from .xmp import kept_xmp

_DESCRIPTIVE = {Base.ImageDescription, Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.Rating}
_DESCRIPTIVE |= {Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject}
_OUTDATED = {Base.MakerNote, Base.ExifImageWidth, Base.ExifImageHeight, IFD.Interop}
"""Of the camera's tags. A maker's note may also hold the location."""
_ALSO_IN = {Base.Artist: "dc:creator", Base.Copyright: "dc:rights", Base.ImageDescription: "dc:description"}
_OLDER = {
    "dc:creator": ("Author", 80),
    "dc:rights": ("Copyright", 116),
    "dc:title": ("Title", 5),
    "dc:description": ("Description", 120),
    "dc:subject": (None, 25),
    "photoshop:Headline": (None, 105),
    "photoshop:Credit": (None, 110),
    "photoshop:Source": (None, 115),
    "photoshop:DateCreated": ("Creation Time", 55),
}
"""The PNG text and the IPTC record that say the same as an XMP property."""
_PNG_HEADER = 33
"""The length of a PNG's signature and first chunk."""


@dataclass(frozen=True)
class Metadata:
    resolution: tuple[float, float]
    """Pixels to the millimetre, across and down the upright picture."""
    exif: dict[bool, bytes]
    xmp: dict[bool, bytes]
    """Both by whether they have the location."""

    @classmethod
    def of(cls, image: Any, file: BinaryIO) -> tuple["Metadata", list[str]]:
        """From an image that is not yet turned upright; with the names of the parts that are damaged."""
        damaged: list[str] = []

        def salvaged(part: str, read: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
            try:
                return read()
            except Exception:  # Pillow's parsers and XML's share no narrower class.
                damaged.append(part)
                return otherwise()

        older = salvaged("IPTC", lambda: _older(image, file), dict)
        exif = salvaged("EXIF", lambda: _exif(_tags(image, file), older), lambda: _exif(Image.Exif(), older))
        packets = salvaged("XMP", lambda: kept_xmp(_field(image, "xmp-data"), older), lambda: kept_xmp(None, older))
        across, down = image.xres, image.yres
        # libvips gives one pixel to the millimetre where it finds none, and does not look in every format's EXIF.
        if across == down == 1:
            across, down = _resolution(Image.Exif() if "EXIF" in damaged else _tags(image, file))
        sideways = (_field(image, "orientation") or 1) > 4
        return cls((down, across) if sideways else (across, down), exif, packets), damaged

    def attached(self, image: Any, keep_location: bool, with_xmp: bool) -> Any:
        image = image.copy()
        image.set_type(pyvips.GValue.blob_type, "exif-data", self.exif[keep_location])
        image = image.copy(xres=self.resolution[0], yres=self.resolution[1])
        image.set_type(pyvips.GValue.gstr_type, "resolution-unit", "in")
        if self.xmp and with_xmp:
            image.set_type(pyvips.GValue.blob_type, "xmp-data", self.xmp[keep_location])
        return image

    def added_to_png(self, png: bytes, keep_location: bool) -> bytes:
        """libvips would put XMP in a kind of chunk where other programs do not look for it."""
        if not self.xmp:
            return png
        putchunk(chunk := io.BytesIO(), b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + self.xmp[keep_location])
        return b"".join([png[:_PNG_HEADER], chunk.getvalue(), memoryview(png)[_PNG_HEADER:]])

    def added_to_tiff(self, tiff: bytes, keep_location: bool) -> bytes:
        """libvips writes no EXIF to a TIFF. Pillow puts new tags in front, and moves the strips' offsets to suit."""
        tags, ours = Image.Exif(), Image.Exif()
        tags.load(tiff)
        ours.load(self.exif[keep_location])
        tags.update(_bytewise(ours))
        return tags.tobytes().removeprefix(b"Exif\0\0") + tiff


def tiff_tags(file: BinaryIO) -> Image.Exif:
    """Empty for other formats."""
    tags = Image.Exif()
    file.seek(0)
    head = file.read(16)
    if len(head) == 16 and head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        tags.bigtiff, tags.endian = b"+" in head[:4], "<" if head.startswith(b"II") else ">"
        first = head[8:] if tags.bigtiff else head[4:8]
        tags.load_from_fp(file, int.from_bytes(first, "little" if tags.endian == "<" else "big"))
    return tags


def _tags(image: Any, file: BinaryIO) -> Image.Exif:
    tags = tiff_tags(file)
    if data := _field(image, "exif-data"):
        tags.load(data)
    return tags


def _resolution(tags: Image.Exif) -> tuple[float, float]:
    unit = 10 if tags.get(Base.ResolutionUnit) == 3 else 25.4
    given = (tags.get(tag) for tag in (Base.XResolution, Base.YResolution))
    across, down = (float(x) / unit if isinstance(x, Real) and float(x) > 1 else 72 / 25.4 for x in given)
    return across, down


def _field(image: Any, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def _older(image: Any, file: BinaryIO) -> dict[str, list[str]]:
    """What PNG texts and IPTC records say, by XMP property."""
    texts = {name.split("-", 3)[3]: image.get(name) for name in image.get_fields() if name.startswith("png-comment-")}
    records: Any = {}
    if _field(image, "iptc-data") and _field(image, "vips-loader").startswith("jpeg"):
        file.seek(0)
        records = IptcImagePlugin.getiptcinfo(JpegImagePlugin.JpegImageFile(file)) or {}
    found = {name: texts.get(text) or records.get((2, record)) for name, (text, record) in _OLDER.items()}
    return {name: list(map(_text, x if isinstance(x, list) else [x])) for name, x in found.items() if x}


def _text(value: str | bytes) -> str:
    """IPTC is in UTF-8 or in Latin-1, and seldom says which."""
    try:
        return value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError as error:
        return error.object.decode("latin-1")


def _bytewise(tags: Any) -> dict[int, Any]:
    """With their sub-directories. Pillow reads text as Latin-1 but writes only ASCII, so other text goes as bytes."""
    found = {tag: tags.get_ifd(tag) if tag in (IFD.Exif, IFD.GPSInfo) else value for tag, value in tags.items()}
    for directory in (found, *(value for value in found.values() if isinstance(value, dict))):
        texts = {tag: text for tag, text in directory.items() if isinstance(text, str) and not text.isascii()}
        directory.update({tag: text.encode("latin-1") for tag, text in texts.items()})
    return found


def _exif(tags: Image.Exif, older: dict[str, list[str]]) -> dict[bool, bytes]:
    said = {tag: "; ".join(older[name]).encode() for tag, name in _ALSO_IN.items() if name in older}
    wanted = _DESCRIPTIVE | {IFD.Exif, IFD.GPSInfo}
    kept: dict[int, Any] = said | {tag: value for tag, value in _bytewise(tags).items() if tag in wanted and value}
    if IFD.Exif in kept:
        kept[IFD.Exif] = {tag: value for tag, value in kept[IFD.Exif].items() if tag not in _OUTDATED}

    def packed(located: bool) -> bytes:
        exif = Image.Exif()
        # A comment in UTF-16 has the byte order of the tags around it.
        exif.endian = tags.endian
        exif.update({tag: x for tag, x in kept.items() if located or tag != IFD.GPSInfo} | {Base.Orientation: 1})
        return exif.tobytes()

    return {located: packed(located) for located in (False, True)}
