"""Writes the change between pictures and their results as a `.cube` LUT, and says what that loses."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..files.atomic import check_writable, replacing
from ..files.given import ImageLike, as_image, as_path
from ..imaging.colour import length, to_lab
from ..imaging.images import check_same_frame, item, paired_count, resample, sampled, size_of
from ..imaging.lut import LUT_POINTS, fitted, looked_up

MOST_COLOURS = 200_000


@dataclass(frozen=True)
class Loss:
    """Mean distances from the result, in CIE76."""

    path: Path
    change: float
    """The original's."""
    missed: float
    """The LUT's."""
    worst: float
    """The LUT's at the 95th percentile."""

    def __str__(self) -> str:
        return (
            f"{self.path} makes {max(0, 1 - self.missed / (self.change or 1)):.0%} of the change. It is off by "
            f"{self.missed:.1f} colour units on average, and by {self.worst:.1f} or more in a twentieth of the "
            "picture: a LUT cannot tell hair from a backdrop of the same colour."
        )


class Cube:
    """Gathers colours from any number of pictures or frames, in flat memory."""

    def __init__(self, path: str | Path) -> None:
        self._path, self._rows, self._every, self._count = as_path(path), [], 1, 0
        if self._path.suffix.lower() != ".cube" or self._path.is_dir():
            raise InputError(f"{path} is not a name for a LUT; end it in .cube.")
        check_writable(self._path.parent)

    def add(self, before: Tensor, after: Tensor) -> None:
        """One picture and its result."""
        check_same_frame("The original", size_of(before), "the result", size_of(after), 16)
        before = resample(before, size_of(after))
        rows = torch.cat([sampled(x)[:3].cpu() for x in (before, after)]).T
        rows = rows[sampled(before)[3].cpu() > 0.5] if before.shape[1] == 4 else rows
        self._rows.append(rows[self._count % self._every :: self._every].clone())
        self._count += 1
        if sum(map(len, self._rows)) > MOST_COLOURS:
            self._rows, self._every = [torch.cat(self._rows)[::2].clone()], 2 * self._every

    def write(self) -> Loss:
        if not sum(map(len, self._rows)):
            raise InputError(f"No picture shows any colour to make {self._path} from.")
        before, after = torch.cat(self._rows).chunk(2, dim=1)
        table = fitted(before, after)
        lines = (" ".join(f"{value:.6f}" for value in row) for row in table.flatten(1).T.tolist())
        with replacing(self._path) as partial:
            partial.write_text("\n".join([f"LUT_3D_SIZE {LUT_POINTS}", *lines, ""]), "ascii", newline="\n")
        change, missed = (length(to_lab(x) - to_lab(after)) for x in (before, looked_up(table, before)))
        return Loss(self._path, float(change.mean()), float(missed.mean()), float(missed.quantile(0.95)))


def write_cube(path: str | Path, before: ImageLike, after: ImageLike) -> Loss:
    """The single map of colours that is nearest to turning `before` into `after`. They may be batches."""
    cube, before, after = Cube(path), as_image(before, "original"), as_image(after, "result")
    for index in range(paired_count(original=before, result=after)):
        cube.add(item(before, index), item(after, index))
    return cube.write()
