"""What a result keeps of its source besides pixels: dpi, credit, dates, caption and camera data."""

from dataclasses import dataclass
from typing import Any, BinaryIO
from xml.dom import minidom

import pyvips
from PIL import Image, IptcImagePlugin, JpegImagePlugin
from PIL.ExifTags import IFD, Base

_DESCRIPTIVE = {Base.ImageDescription, Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.Rating}
_DESCRIPTIVE |= {Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject}
_OUTDATED = {Base.MakerNote, Base.ExifImageWidth, Base.ExifImageHeight, IFD.Interop}
"""Of the camera's tags. A maker's note may also hold the location."""
_ALSO_IN = {Base.Artist: ("Author", (2, 80)), Base.Copyright: ("Copyright", (2, 116))}
"""The PNG text and the IPTC record that say the same."""
_XMP_OUTDATED = (
    "tiff:Orientation",
    "xmp:Thumbnails",
    "crs:",
    "photoshop:ICCProfile",
    "GCamera:",
    "Container:",
    "hdrgm:",
)
"""A raw editor would apply its `crs` settings a second time."""
_XMP_PLACES = ("gps", "location", "city", "state", "country", "latitude", "longitude")


@dataclass(frozen=True)
class Metadata:
    resolution: tuple[float, float]
    """Pixels to the millimetre, across and down the upright picture."""
    exif: dict[bool, bytes]
    xmp: dict[bool, bytes]
    """Both by whether they have the location."""

    @classmethod
    def of(cls, image: Any, file: BinaryIO) -> "Metadata":
        """From an image that is not yet turned upright."""
        tags = tiff_tags(file)
        if data := _field(image, "exif-data"):
            tags.load(data)
        for tag, credit in _credits(image, file).items():
            tags.setdefault(tag, credit)
        sideways, xmp = (_field(image, "orientation") or 1) > 4, _field(image, "xmp-data")
        return cls(
            (image.yres, image.xres) if sideways else (image.xres, image.yres),
            {located: _exif(tags, located) for located in (False, True)},
            {located: _xmp(xmp, located) for located in (False, True)} if xmp else {},
        )

    def attached(self, image: Any, keep_location: bool) -> Any:
        image = image.copy()
        image.set_type(pyvips.GValue.blob_type, "exif-data", self.exif[keep_location])
        image = image.copy(xres=self.resolution[0], yres=self.resolution[1])
        image.set_type(pyvips.GValue.gstr_type, "resolution-unit", "in")
        if self.xmp:
            image.set_type(pyvips.GValue.blob_type, "xmp-data", self.xmp[keep_location])
        return image

    def added_to_tiff(self, tiff: bytes, keep_location: bool) -> bytes:
        """libvips writes no EXIF to a TIFF. Pillow puts new tags in front, and moves the strips' offsets to suit."""
        tags, ours = Image.Exif(), Image.Exif()
        tags.load(tiff)
        ours.load(self.exif[keep_location])
        tags.update(_bytewise(ours))
        return tags.tobytes().removeprefix(b"Exif\0\0") + tiff


def tiff_tags(file: BinaryIO) -> Image.Exif:
    """Empty for other formats, and for BigTIFF, which Pillow's reader of bare tags does not know."""
    tags = Image.Exif()
    file.seek(0)
    if file.read(4) in (b"II*\0", b"MM\0*"):
        file.seek(0)
        tags.load_from_fp(file)
    return tags


def _field(image: Any, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def _credits(image: Any, file: BinaryIO) -> dict[int, Any]:
    texts = {name.split("-", 3)[3]: image.get(name) for name in image.get_fields() if name.startswith("png-comment-")}
    records: Any = {}
    if _field(image, "iptc-data") and _field(image, "vips-loader").startswith("jpeg"):
        file.seek(0)
        records = IptcImagePlugin.getiptcinfo(JpegImagePlugin.JpegImageFile(file)) or {}
    found = {tag: texts.get(text, "").encode() or records.get(record) for tag, (text, record) in _ALSO_IN.items()}
    return {tag: b"; ".join(value) if isinstance(value, list) else value for tag, value in found.items() if value}


def _bytewise(tags: Any) -> dict[int, Any]:
    """With their sub-directories. Pillow reads text as Latin-1 but writes only ASCII, so other text goes as bytes."""
    found = {tag: tags.get_ifd(tag) if tag in (IFD.Exif, IFD.GPSInfo) else value for tag, value in tags.items()}
    for directory in (found, *(value for value in found.values() if isinstance(value, dict))):
        texts = {tag: text for tag, text in directory.items() if isinstance(text, str) and not text.isascii()}
        directory.update({tag: text.encode("latin-1") for tag, text in texts.items()})
    return found


def _exif(tags: Image.Exif, located: bool) -> bytes:
    wanted = _DESCRIPTIVE | {IFD.Exif} | ({IFD.GPSInfo} if located else set())
    kept = {tag: value for tag, value in _bytewise(tags).items() if tag in wanted and value}
    if IFD.Exif in kept:
        kept[IFD.Exif] = {tag: value for tag, value in kept[IFD.Exif].items() if tag not in _OUTDATED}
    exif = Image.Exif()
    exif.update(kept | {Base.Orientation: 1})
    return exif.tobytes()


def _xmp(packet: bytes, located: bool) -> bytes:
    def goes(name: str) -> bool:
        place = name.partition(":")[2].lower().removeprefix("sub").startswith(_XMP_PLACES)
        return not name.startswith("xmlns") and (name.startswith(_XMP_OUTDATED) or (place and not located))

    document = minidom.parseString(packet.strip(b"\0 \n"))
    for element in document.getElementsByTagName("*"):
        if goes(element.tagName) and element.parentNode:
            element.parentNode.removeChild(element)
        for name in filter(goes, list(element.attributes.keys())):
            element.removeAttribute(name)
    return "".join(child.toxml() for child in document.childNodes).encode()
