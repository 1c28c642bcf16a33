"""A crop that gives a small face more pixels, and the way from the styled crop back to the whole frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar, cast

import torch
from torch import Tensor

from ..errors import InputError
from ..imaging.bars import keep_bars
from ..imaging.continuation import continued
from ..imaging.finish import finish, shrunken
from ..imaging.images import (
    Size,
    alpha_of,
    check_same_frame,
    item,
    paired_count,
    pixel_span,
    product,
    resample,
    size_of,
)
from ..settings import FINISH_FIT, FULL, INSTANT_FIT, SIDE_MULTIPLE, Amounts, Fit
from .faces import patches_of_face, with_features
from .matte import matte
from .people import figure_of

ROOM_ABOVE, ROOM_BELOW, ROOM_BESIDE = 1.6, 1.8, 1.7
"""From a face's centre to the crop's borders, in faces: room for the hair and the shoulders."""
LEAST_ZOOM = 1.3
"""So a face counts as small below 23% of the short side. The weights were trained on faces of about half of it."""
LONGEST_SHAPE = 1.5
"""A longer crop would cost more than the whole frame, unless the frame is as long."""
FEATHER = 0.2
"""Of the crop's short side."""

Window = tuple[float, float, float, float]
"""Top, bottom, left and right."""
_Values = TypeVar("_Values", bound=Tensor | None)


class Analysis(Protocol):
    """What the instant engine knows of one picture."""

    @property
    def regions(self) -> Tensor: ...
    @property
    def described(self) -> Tensor: ...


@dataclass(frozen=True)
class CloseUp:
    window: Window | None = None
    """In shares of the frame. None where the whole frame is worked on."""
    analyses: tuple[Analysis, ...] = ()
    """With them, the finish keeps person and backdrop apart."""

    @classmethod
    def of(cls, image: Tensor, analyse: Callable[[int], Analysis], mask: Tensor | None = None) -> "CloseUp":
        """One crop for a batch, around the faces that `mask` selects. `analyse` is given each item's number."""
        try:
            analyses = tuple(map(analyse, range(paired_count(image=image, mask=mask))))
        except InputError as error:
            remedy = "To do without the search for small faces, switch on whole_frame (--whole-frame)."
            raise type(error)(f"{error} {remedy}") from error
        wanted = [_wanted(one.regions, item(mask, index), size_of(image)) for index, one in enumerate(analyses)]
        return cls(
            _window([box for boxes in wanted for box in boxes], size_of(image)) if all(wanted) else None, analyses
        )

    def cut(self, values: _Values) -> _Values:
        """The crop of a picture, mask or regions that cover the whole frame, at any size."""
        if values is None or self.window is None:
            return values
        (top, bottom, left, right), (height, width) = self.window, size_of(values)
        return cast(_Values, values[..., _span(top, bottom, height), _span(left, right, width)])

    def finish(
        self,
        original: Tensor,
        styled: Tensor,
        amounts: Amounts = FULL,
        mask: Tensor | None = None,
        fit: Fit = FINISH_FIT,
    ) -> Tensor:
        """The full-resolution finish, where `styled` shows only the crop of `original`."""
        if self.window is None:
            return finish(original, styled, amounts, mask, fit, self._cover if self.analyses else None)
        if amounts.medium:
            raise InputError("With a medium, the strokes would end at the close-up's border; switch on whole_frame.")
        crop, mask = self.cut(original), product(mask, size=size_of(original))
        check_same_frame("The close-up", size_of(crop), "the styled picture", size_of(styled), SIDE_MULTIPLE)
        count = paired_count(original=original, styled=styled, mask=mask)
        wide = [self._continued(n, item(original, n), item(styled, n), item(mask, n)) for n in range(count)]
        wide = torch.cat([resample(one, size_of(wide[0])) for one in wide])
        results = finish(original, wide, amounts, mask, replace(INSTANT_FIT, detail=fit.detail))
        inside = finish(crop, styled, amounts, self.cut(mask), fit, self._cover)
        self.cut(results).lerp_(inside, _feather(size_of(crop), self.window).to(inside))
        for index, result in enumerate(results.split(1)):
            keep_bars(item(original, index), result)
        return results

    def _cover(self, index: int, crop: Tensor) -> Tensor:
        regions = self.cut(self.analyses[index % len(self.analyses)].regions)
        return matte(figure_of(regions), regions, crop)

    def _continued(self, index: int, original: Tensor, styled: Tensor, mask: Tensor | None) -> Tensor:
        seen = self.analyses[index % len(self.analyses)]
        small = shrunken(original, size_of(seen.regions))
        shown = product(alpha_of(small), mask, size=size_of(small))
        known, changed = torch.zeros_like(small[:, :1]), small[:, :3].clone()
        self.cut(known)[:] = 1 if shown is None else self.cut(shown) / self.cut(shown).max().clamp(min=1e-6)
        self.cut(changed)[:] = resample(styled[:, :3], size_of(self.cut(small)))
        return continued(small[:, :3], changed, known, seen.described.to(small))


def _span(start: float, stop: float, length: int) -> slice:
    return pixel_span(start * length, stop * length, length)


def _wanted(regions: Tensor, mask: Tensor | None, size: Size) -> list[Window]:
    """What the crop must hold, in pixels: the selected heads, and all of a selection that leaves out their faces."""
    found, (rows, columns), boxes = with_features(patches_of_face(regions), regions), size_of(regions), []
    if found and mask is not None:
        selected = resample(mask / mask.max().clamp(min=1e-6), (rows, columns))[0, 0]

        most = max(face.mean_of(selected, 1) for face in found)
        found = [face for face in found if face.mean_of(selected, 1) > most / 2]
        if found and max(face.mean_of(selected, 0.4) for face in found) < 0.5:
            places = (selected >= selected.max() / 50).nonzero()
            (top, left), (bottom, right) = places.amin(0).tolist(), places.amax(0).tolist()
            boxes.append((top - 1, bottom + 2, left - 1, right + 2))
    for row, column, side, _ in found:
        boxes.append(
            (row - ROOM_ABOVE * side, row + ROOM_BELOW * side, column - ROOM_BESIDE * side, column + ROOM_BESIDE * side)
        )
    down, across = size[0] / rows, size[1] / columns
    return [(top * down, bottom * down, left * across, right * across) for top, bottom, left, right in boxes]


def _window(boxes: list[Window], size: Size) -> Window | None:
    tops, bottoms, lefts, rights = zip(*boxes, strict=True)
    starts, stops = (min(tops), min(lefts)), (max(bottoms), max(rights))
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


def _feather(size: Size, window: Window) -> Tensor:
    """1 inside the crop, falling to 0 at each border that is not the frame's own."""
    ramps = []
    for length, start, stop in zip(size, window[::2], window[1::2], strict=True):
        rise = ((torch.arange(length) + 0.5) / (FEATHER * min(size))).clamp(max=1)
        rise = rise * rise * (3 - 2 * rise)
        ramps.append(rise ** float(start > 1e-6) * rise.flip(0) ** float(stop < 1 - 1e-6))
    return ramps[0][:, None] * ramps[1]
