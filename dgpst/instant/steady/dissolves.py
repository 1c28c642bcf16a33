"""Finds where one shot melts into the next. Such frames are in neither: a half-seen face would be painted whole."""

from collections.abc import Callable, Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ...imaging.smoothing import box

LONGEST_DISSOLVE = 90
"""In frames."""
SAME_WAY = 0.5
"""The cosine between two steps of a dissolve, in which its shots also move."""
UNMIXED, USUAL_DISSOLVE = 0.3, 20
"""How far a frame may be from a mix of the two ends, as a share of their distance. In fewer frames, less can move."""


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
    """The run may begin or end with plain motion, so every stretch of it is tried."""
    found: list[float | None] = [None] * len(run)
    if len(run) < 4:
        return found
    rows = box(torch.cat(run), 1).flatten(1).double()
    apart, numbers = torch.cdist(rows, rows).square(), torch.arange(len(run))
    first, last, inner = numbers[:, None, None], numbers[None, :, None], numbers[None, None]
    way, come = apart[first, last] + 1e-9, apart[first, inner]
    along = (come + way - apart[inner, last]) / 2
    shares = (along / way).clamp(0, 1)
    off = ((come - 2 * shares * along + shares**2 * way) * (first < inner) * (inner < last)).amax(2, keepdim=True)
    allowed = UNMIXED * ((last - first) / USUAL_DISSOLVE).clamp(max=1)
    score = (way.sqrt() - off.sqrt()) * (off < allowed**2 * way) * (last - first > 2)
    start, end = divmod(int(score.argmax()), len(run))
    if score.max() > 0 and differ(run[start], run[end]):
        found[start + 1 : end] = shares[start, end, start + 1 : end].tolist()
    return found
