"""Finds where one shot melts into the next. Such frames are in neither: a half-seen face would be painted whole."""

from collections.abc import Callable, Iterable, Iterator

import torch.nn.functional as F
from torch import Tensor

from ...imaging.smoothing import box

LONGEST_DISSOLVE = 90
"""In frames."""
SAME_WAY = 0.5
"""The cosine between two steps of a dissolve, in which its shots also move."""
UNMIXED = 0.25
"""How far a frame may be from a mix of the two ends, as a share of their distance."""


def with_shares(
    thumbnails: Iterable[Tensor], differ: Callable[[Tensor, Tensor], bool]
) -> Iterator[tuple[Tensor, float | None]]:
    """Within a dissolve, how much of each is the next shot. `differ` tells two shots from a fade or a pan."""
    run: list[Tensor] = []
    for grey in thumbnails:
        if len(run) > 1:
            before, after = (box(step, 2).flatten() for step in (run[-1] - run[-2], grey - run[-1]))
            if len(run) > LONGEST_DISSOLVE or F.cosine_similarity(before, after, 0) < SAME_WAY:
                yield from zip(run[:-1], _shares(run, differ), strict=False)
                run = run[-1:]
        run.append(grey)
    yield from zip(run, _shares(run, differ), strict=True)


def _shares(run: list[Tensor], differ: Callable[[Tensor, Tensor], bool]) -> list[float | None]:
    if len(run) > 3:
        *steps, way = (box(grey - run[0], 1).flatten() for grey in run[1:])
        shares = [(step @ way / (way @ way + 1e-9)).clamp(0, 1) for step in steps]
        off = max(float((step - share * way).norm()) for step, share in zip(steps, shares, strict=True))
        if off < UNMIXED * way.norm() and differ(run[0], run[-1]):
            return [None, *map(float, shares), None]
    return [None] * len(run)
