"""Styles a video file into another."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import InputError
from ..files.atomic import remove_partials
from ..files.given import ImageLike, as_mask, as_path
from ..files.video import Video
from ..instant.engine import InstantEngine
from ..instant.look import Look
from ..instant.transfer import Transfer
from ..settings import FULL, Amounts, Progress, check_progress


def style_video(
    engine: InstantEngine,
    video: str | Path | Video,
    reference: ImageLike | Look,
    out: str | Path,
    amounts: Amounts = FULL,
    *,
    content_mask: ImageLike | None = None,
    keep_location: bool = False,
    progress: Progress | None = None,
    on_result: Callable[[Tensor, Tensor], None] | None = None,
    **options: Any,
) -> None:
    """`on_result` is shown each frame and its result. `options` are those of `InstantEngine.transfer`."""
    check_progress(progress)
    video, out = video if isinstance(video, Video) else Video(as_path(video)), as_path(out)
    video.check_output(out)
    remove_partials(out.parent)
    mask = video_mask(content_mask)
    transfer = Transfer(engine, reference, amounts, **options).analysed()

    def results() -> Iterator[Tensor]:
        for frame, result in transfer.clip(video.frames, str(video.path), mask, progress):
            if on_result:
                on_result(frame, result)
            yield result

    video.write(out, results(), keep_location)


def video_mask(given: ImageLike | None) -> Tensor | None:
    if (mask := as_mask(given, "content mask")) is not None and (len(mask) > 1 or not mask.any()):
        raise InputError("A video takes one mask for all its frames, and that must select something.")
    return mask
