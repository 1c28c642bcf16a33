"""Why a result may need a second look."""

from torch import Tensor

from ..imaging.colour import length, to_lab
from ..imaging.images import resample, size_of
from ..imaging.smoothing import box, nearest_mean
from ..imaging.tensors import summed
from ..instant.portrait import Portrait
from ..regions.parts import indices
from ..regions.people import figure_of

DOUBTS = {
    "face": "no face was found",
    "clipped": "pure black or white was changed, where the picture holds no detail",
    "outline": "the person melts into the backdrop, so the new outline may be ragged",
}
NO_DETAIL, PLAINLY = 4.0, 12.0
"""In steps of Lab: so near to black or white; and a change, or a contrast, that shows."""
MUCH_CLIPPED, MUCH_MELTED = 0.08, 0.3
"""Of hair and skin; and of the outline."""


def doubts(seen: Portrait, result: Tensor) -> tuple[str, ...]:
    """Of DOUBTS."""
    size = size_of(seen.lab)
    before, after = seen.lab, to_lab(resample(result[:, :3], size).to(seen.lab))
    head = summed(seen.regions, indices("hair", "skin", "neck")) * seen.visible()
    clipped = ((before[:, :1] - 50).abs() > 50 - NO_DETAIL) & ((after - before)[:, :1].abs() > PLAINLY)
    figure = figure_of(seen.regions)
    outline = ((box(figure, 1) - 0.5).abs() < 0.3) * seen.visible()

    def contrast(lab: Tensor) -> Tensor:
        inside, outside = (nearest_mean(lab, box(side, 2) ** 8, size, 2) for side in (figure, 1 - figure))
        return length(inside - outside)

    melted = (contrast(before) < PLAINLY / 2) & (contrast(after) > 3 * PLAINLY)
    found = {
        "face": not seen.faces,
        "clipped": (head * clipped).sum() > MUCH_CLIPPED * head.sum().clamp(min=1),
        "outline": (outline * melted).sum() > MUCH_MELTED * outline.sum().clamp(min=1),
    }
    return tuple(name for name, holds in found.items() if holds)
