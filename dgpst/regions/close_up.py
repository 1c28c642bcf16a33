"""A crop that gives a small face more pixels, and the way from the styled crop back to the whole frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

import torch
from torch import Tensor

from ..imaging.bars import without_bars
from ..imaging.colour import to_lab
from ..imaging.finish import finish
from ..imaging.images import (
    Size,
    alpha_of,
    bounded,
    check_same_frame,
    hide,
    item,
    paired_count,
    product,
    resample,
    scaled,
    size_of,
)
from ..imaging.smoothing import EdgeAware
from ..settings import INSTANT_FIT, SIDE_MULTIPLE
from .faces import Face, faces
from .parts import CHANNELS, indices

ROOM_ABOVE, ROOM_BELOW, ROOM_BESIDE = 1.3, 1.9, 1.6
"""From a face's centre to the crop's borders, in faces: room for the hair and the shoulders."""
LEAST_ZOOM = 1.3
"""So a face counts as small below 24% of the short side. The weights were trained on faces of about half of it."""
LONGEST_SHAPE = 1.5
"""A longer crop would cost more than the whole frame, unless the frame is as long."""
FEATHER = 0.12
"""Of the crop's short side."""
KNOTS = (0.1, 0.25, 0.5, 0.75)
SHARED_PRICE, PART_PRICE = 1e-4, 1e-3
"""These keep a term of the fit at 0 unless the crop plainly needs it, so that unseen colours do not run wild."""
_ALIKE = [indices("background"), indices("clothes", "hat"), indices("hair", "beard")]
_ALIKE.append([channel for channel in range(len(CHANNELS)) if all(channel not in group for group in _ALIKE)])

Window = tuple[float, float, float, float]
"""Top, bottom, left and right, as shares of the frame."""
_Values = TypeVar("_Values", bound=Tensor | None)


@dataclass(frozen=True)
class CloseUp:
    image: Tensor
    """The whole frame."""
    window: Window | None = None
    """None where the whole frame is worked on."""
    regions: tuple[Tensor, ...] = ()
    mask: Tensor | None = None

    @classmethod
    def of(cls, image: Tensor, find: Callable[[int], Tensor], mask: Tensor | None = None) -> "CloseUp":
        """One crop for a batch, around the faces that `mask` selects. `find` gives the regions of each item."""
        regions, heads, window = [], [], None
        for index in range(paired_count(image=image, mask=mask)):
            regions.append(find(index))
            found = _selected_faces(regions[-1], item(mask, index), size_of(image))
            heads += found
            if not found or not (window := _window(heads, size_of(image))):
                return cls(image)
        return cls(image, window, tuple(regions), mask)

    def cut(self, values: _Values) -> _Values:
        """The crop of a picture, mask or regions that cover the whole frame, at any size."""
        if values is None or self.window is None:
            return values
        (top, bottom, left, right), (height, width) = self.window, size_of(values)
        return cast(_Values, values[..., _span(top, bottom, height), _span(left, right, width)])

    def whole(self, styled: Tensor) -> Tensor:
        """The whole frame in the look of its styled crop, at that crop's scale or the original's, if smaller."""
        if self.window is None:
            return styled
        crop = size_of(self.cut(self.image))
        check_same_frame("The close-up", crop, "the styled picture", size_of(styled), SIDE_MULTIPLE)
        size = bounded(scaled(size_of(self.image), min(1, styled.shape[-1] / crop[1])))
        count = paired_count(image=self.image, mask=self.mask, styled=styled)
        return torch.cat([self._whole(index, item(styled, index)[:, :3], size, self.window) for index in range(count)])

    def _whole(self, index: int, styled: Tensor, size: Size, window: Window) -> Tensor:
        frame = resample(hide(without_bars(item(self.image, index))), size)
        regions = self.regions[index % len(self.regions)].to(frame)
        small, styled = resample(frame, size_of(regions)), styled.to(frame)
        counts = torch.zeros_like(small[:, :1])
        shown = product(alpha_of(small), item(self.mask, index), size=size_of(small))
        self.cut(counts)[:] = 1 if shown is None else self.cut(shown)
        small, change = small[:, :3], torch.zeros_like(small[:, :3])
        self.cut(change).copy_(resample(styled, size_of(self.cut(small))) - self.cut(small))
        result = finish(frame[:, :3], (small + _continued(change, counts, small, regions)).clamp(0, 1), fit=INSTANT_FIT)
        inside = self.cut(result)
        inside.lerp_(resample(styled, size_of(inside)), _feather(size_of(inside), window).to(inside))
        return result


def _span(start: float, stop: float, length: int) -> slice:
    first = min(length - 1, round(start * length))
    return slice(first, max(first + 1, round(stop * length)))


def _selected_faces(regions: Tensor, mask: Tensor | None, size: Size) -> list[Face]:
    """In pixels of the picture."""
    found, (rows, columns) = faces(regions), size_of(regions)
    if found and mask is not None:
        selected = resample(mask, (rows, columns))[0, 0]
        spans = ([slice(max(0, round(at - f.side)), round(at + f.side)) for at in f[:2]] for f in found)
        shares = [float(selected[down, across].mean()) for down, across in spans]
        found = [face for face, share in zip(found, shares, strict=True) if share > max(shares) / 2]
    down, across = size[0] / rows, size[1] / columns
    return [Face(row * down, column * across, side * (down * across) ** 0.5) for row, column, side in found]


def _window(heads: list[Face], size: Size) -> Window | None:
    starts = [min(f.row - ROOM_ABOVE * f.side for f in heads), min(f.column - ROOM_BESIDE * f.side for f in heads)]
    stops = [max(f.row + ROOM_BELOW * f.side for f in heads), max(f.column + ROOM_BESIDE * f.side for f in heads)]
    lengths = [min(stop - start, side) for start, stop, side in zip(starts, stops, size, strict=True)]
    least = max(lengths) / max(LONGEST_SHAPE, max(size) / min(size))
    lengths = [min(max(length, least), side) for length, side in zip(lengths, size, strict=True)]
    if min(size) < LEAST_ZOOM * min(lengths):
        return None
    (top, bottom), (left, right) = (
        (first := min(max(0, (start + stop - length) / 2), side - length) / side, first + length / side)
        for start, stop, length, side in zip(starts, stops, lengths, size, strict=True)
    )
    return top, bottom, left, right


def _continued(change: Tensor, counts: Tensor, image: Tensor, regions: Tensor) -> Tensor:
    """A change that is known only where it `counts`, for every pixel.

    It is fitted as tone curves that all parts share, and an affine colour map of each part's own. What those leave
    over goes on for a way along the picture's own shapes, so that nothing steps at the crop's border.
    """
    rgb, shares = image[0].flatten(1), torch.stack([regions[0, group].sum(0).flatten() for group in _ALIKE])
    bends = torch.cat([(knot - rgb).clamp(min=0) for knot in KNOTS])
    own = (shares[:, None] * (rgb - 0.5)).flatten(0, 1)
    terms = {1e-8: torch.ones_like(rgb[:1]), SHARED_PRICE: torch.cat([rgb, bends, shares]), PART_PRICE: own}
    basis, prices = torch.cat([*terms.values()]), torch.tensor([price for price, rows in terms.items() for _ in rows])
    weighted = basis * counts.flatten() / counts.sum().clamp(min=1e-6)
    fit = torch.linalg.solve((weighted @ basis.T).cpu() + prices.diag(), (weighted @ change[0].flatten(1).T).cpu())
    mapped = (fit.T.to(basis) @ basis).view(change.shape)
    spread = EdgeAware(to_lab(image) / 6, reach=float(counts.sum()) ** 0.5 / 6)
    return mapped + spread((change - mapped) * (counts > 0), counts + 0.05)


def _feather(size: Size, window: Window) -> Tensor:
    """1 inside the crop, falling to 0 at each border that is not the frame's own."""
    ramps = []
    for length, start, stop in zip(size, window[::2], window[1::2], strict=True):
        rise = ((torch.arange(length) + 0.5) / (FEATHER * min(size))).clamp(max=1)
        rise = rise * rise * (3 - 2 * rise)
        ramps.append(rise ** float(start > 1e-6) * rise.flip(0) ** float(stop < 1 - 1e-6))
    return ramps[0][:, None] * ramps[1]
