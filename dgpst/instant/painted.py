"""A picture as it was painted at a small size, and the map that carries that to its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..imaging.bars import keep_bars
from ..imaging.finish import detail_slopes
from ..imaging.guided import LocalMap
from ..imaging.images import Size, resample, size_of
from ..imaging.marks import Marks


@dataclass(frozen=True)
class Painted:
    small: Tensor
    change: Tensor
    """To its RGB."""
    cover: Tensor
    """The people's share of each pixel. A frame between anchors has the first one's."""
    mask: Tensor | None
    mask_moves: bool
    has_face: bool
    repaint: Callable[[], Marks] | None
    marks: Marks | None = None
    own_change: Tensor | None = None
    """Before it was held to an earlier anchor's."""
    inside: tuple[slice, slice] | None = None
    """Between the bars of its shot, which a fade would hide from a single frame."""
    known_slopes: Tensor | None = None

    def alone(self) -> "Painted":
        return replace(self, marks=self.repaint and self.repaint())

    def keep_bars(self, frame: Tensor, result: Tensor) -> None:
        if self.inside:
            keep_bars(frame, result, self.inside)

    def slopes(self) -> Tensor:
        """How the change follows the colours, at any size."""
        return detail_slopes(self.small, self.change) if self.known_slopes is None else self.known_slopes

    def map_for(self, size: Size) -> LocalMap:
        """It gives just the change. Its slopes serve only the detail that a picture of this size adds."""
        if size == (own := size_of(self.small)):
            return LocalMap(self.change[0, :, None])
        slopes = resample(self.slopes(), own)
        constant = along_slopes(self.change, slopes, self.small, -1)
        return LocalMap(torch.cat([slopes.view(3, 3, *own), constant[0, :, None]], dim=1))

    def mixed_with(self, other: "Painted", share: float) -> "Painted":
        """As in a dissolve."""

        def mix(ours: Tensor, theirs: Tensor | None) -> Tensor:
            return ours if theirs is None else ours.lerp(resample(theirs, size_of(ours)), share)

        marks, theirs = self.marks, other.marks
        return replace(
            self,
            small=mix(self.small[:, :3], other.small[:, :3]),
            change=mix(self.change, other.change),
            mask=other.mask if self.mask is None else mix(self.mask, other.mask),
            marks=marks and theirs and replace(marks, picture=mix(marks.picture, theirs.picture)),
            inside=self.inside if self.inside == other.inside else None,
            known_slopes=None,
        )


def along_slopes(change: Tensor, slopes: Tensor, colours: Tensor, sign: int = 1) -> Tensor:
    """The change, plus the slopes times the colours."""
    red, green, blue = zip(slopes.unflatten(1, (3, 3)).unbind(2), colours[:, :3].split(1, dim=1), strict=True)
    return change.addcmul(*red, value=sign).addcmul_(*green, value=sign).addcmul_(*blue, value=sign)
