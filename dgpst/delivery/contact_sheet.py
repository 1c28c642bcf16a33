"""A page of pictures beside their results."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..imaging.images import hide, resample, scaled, size_of

PAIRS_ACROSS, PAIRS_ON_PAGE = 4, 40
_SIDE, _GAP, _CAPTION = 288, 16, 26
_LONGEST_NAME = 34


def thumbnail(picture: Tensor) -> Image.Image:
    longest = max(size_of(picture))
    step = max(1, longest // (4 * _SIDE))
    small = hide(resample(hide(picture[..., ::step, ::step]), scaled(size_of(picture), _SIDE / longest)))
    return Image.fromarray((small[0, :3].movedim(0, -1) * 255).round().byte().cpu().numpy())


def page(entries: Sequence[tuple[str, Sequence[str], Sequence[Image.Image]]]) -> Tensor:
    """From each picture's name, its doubts, and its two thumbnails."""
    width, height = 2 * _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    columns, rows = min(len(entries), PAIRS_ACROSS), -(-len(entries) // PAIRS_ACROSS)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "#262626")
    draw = ImageDraw.Draw(sheet)
    for number, (name, doubts, pair) in enumerate(entries):
        left, top = _GAP + number % PAIRS_ACROSS * width, _GAP + number // PAIRS_ACROSS * height
        before, after = pair
        sheet.paste(before, (left + _SIDE - before.width, top + _SIDE - before.height))
        sheet.paste(after, (left + _SIDE, top + _SIDE - after.height))
        name = name if len(name) <= _LONGEST_NAME else f"{name[:10]}...{name[-20:]}"
        caption = " ".join(f"{name} - check: {', '.join(doubts)}".split()) if doubts else " ".join(name.split())
        place = left + _SIDE, top + _SIDE + _CAPTION // 2
        draw.text(
            place, caption.encode(errors="replace").decode(), "#ffb347" if doubts else "#ddd", anchor="mm", font_size=16
        )
    return torch.from_numpy(np.array(sheet))[None].movedim(-1, 1) / 255
