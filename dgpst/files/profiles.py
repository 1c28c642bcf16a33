"""The engines work in sRGB. This takes a file's colours there, and a result back into the file's own profile."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyvips

_FIELD = "icc-profile-data"


def as_srgb(image: Any, bits: int, convert: bool = True) -> Any:
    if convert and image.get_typeof(_FIELD):
        image = image.icc_transform("srgb", embedded=True, depth=bits)
    return image.colourspace("srgb" if bits == 8 else "rgb16")


@dataclass(frozen=True)
class Profile:
    data: bytes
    native: Any
    """The file's own colour channels, upright. None for sRGB, where the engines' pixels are those already."""

    @classmethod
    def of(cls, image: Any) -> "Profile | None":
        """None where a result cannot go back: a grey profile holds no colour, and a scanner's may work one way only."""
        if not image.get_typeof(_FIELD):
            return None
        data = image.get(_FIELD)
        space, channels = data[16:20], {"cmyk": 4, "b-w": 1, "grey16": 1}.get(image.interpretation, 3)
        if (space, channels) not in ((b"RGB ", 3), (b"CMYK", 4)) or (is_srgb := _is_srgb(data)) is None:
            return None
        return cls(data, None if is_srgb else image[:channels])

    @property
    def is_srgb(self) -> bool:
        return self.native is None

    @property
    def is_cmyk(self) -> bool:
        return self.native is not None and self.native.bands == 4

    def restored(self, result: Any) -> Any:
        """16-bit sRGB in this profile. Where it equals what was read, it has the file's own values again."""
        converted, native = _exported(result, self.data), self.native
        if (native.width, native.height) != (result.width, result.height):
            return converted
        bits = 8 if native.format == "uchar" else 16
        read, native = (
            (x * 257).cast("ushort") if bits == 8 else x for x in (as_srgb(native, bits).copy_memory(), native)
        )
        unchanged = (result == read).bandand()
        if not self.is_cmyk:
            # What sRGB could not hold comes back as far as the pixel has kept its tint.
            before, after = (x - x.bandmean() for x in (read, result))
            kept = (((before * after).bandmean() + 1) / ((before * before).bandmean() + 1)).clamp(min=0, max=1)
            converted = converted + kept * (native - _exported(read, self.data)) + 0.5
        return unchanged.ifthenelse(native, converted).cast("ushort")


def _exported(srgb: Any, profile: bytes) -> Any:
    """libvips takes this profile only from a file. Going by way of XYZ instead would take eight times as long."""
    with TemporaryDirectory() as folder:
        (file := Path(folder, "profile.icc")).write_bytes(profile)
        return srgb.copy(interpretation="rgb16").icc_transform(
            str(file), input_profile="srgb", embedded=False, depth=16
        )


@lru_cache(maxsize=8)
def _is_srgb(profile: bytes) -> bool | None:
    """By what it does to a chart of colours, since sRGB profiles come in many files. None if it takes no colours."""
    chart = np.array([list(product((0, 4000, 16000, 40000, 65535), repeat=3))], np.uint16)
    try:
        exported = _exported(pyvips.Image.new_from_array(chart), profile).numpy().reshape(1, chart.shape[1], -1)
    except pyvips.Error:
        return None
    # Near a channel's black, the gamma curve magnifies the rounding of a profile's primaries.
    return exported.shape == chart.shape and np.abs((exported / 65535) ** 2.2 - (chart / 65535) ** 2.2).max() < 0.003
