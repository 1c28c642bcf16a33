"""What each subcommand does. Each returns the exit status."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..adapter import CLIP_SOURCE
from ..checkpoint import SD_SOURCE, SOURCE
from ..devices import best_device
from ..errors import InputError
from ..face_parser import FaceParser
from ..files import check_writable, read_mask, read_picture, write_picture
from ..images import check_size, product, size_of
from ..instant import InstantEngine
from ..matte import matte
from ..parts import indices
from ..regions import to_labels
from ..settings import DEFAULTS, SIZE, Amounts, Progress, Settings
from .jobs import Job, plan

if TYPE_CHECKING:
    from ..standalone.pipeline import DiffusionEngine

_NEEDED = {
    "checkpoint": f"--checkpoint (SD 1.5, from {SD_SOURCE})",
    "clip_vision": f"--clip-vision (CLIP ViT-H/14, from {CLIP_SOURCE})",
    "weights": f"--weights (the authors' folder, from {SOURCE})",
}
_DIFFUSION_ONLY = (*_NEEDED, "sd_config", "control_strength", "unwarped", "raw")


class _UnusableModelError(InputError):
    """Would fail every picture of a folder, so it ends the run."""


class _Models:
    """Each is loaded when it is first needed."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments

    @cached_property
    def instant(self) -> InstantEngine:
        with _ending_the_run():
            return InstantEngine.load(self._arguments.dinov2, self._arguments.precision)

    @cached_property
    def diffusion(self) -> "DiffusionEngine":
        from ..standalone.pipeline import DiffusionEngine

        given = self._arguments
        with _ending_the_run():
            return DiffusionEngine.load(
                given.checkpoint, given.clip_vision, given.weights, given.sd_config, given.precision
            )

    @cached_property
    def _parser(self) -> FaceParser:
        with _ending_the_run():
            return FaceParser.load(self._arguments.parser).to(best_device())

    def parsed(self, image: Tensor) -> Tensor | None:
        return self._parser(image) if self._arguments.parser else None


@contextmanager
def _ending_the_run() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _UnusableModelError(str(error)) from error


@torch.inference_mode()
def _run(jobs: list[Job], work: Callable[[Job, Progress], None]) -> int:
    """Keep going past a bad picture, and report it."""
    failures = 0
    layout = "{l_bar}{bar}| {n:.1f}/{total} [{elapsed}<{remaining}]"
    with tqdm(total=len(jobs), bar_format=layout, leave=False) as bar:
        for index, job in enumerate(jobs):

            def progress(done: int, total: int, start: int = index) -> None:
                bar.update(start + done / total - bar.n)

            try:
                work(job, progress)
            except InputError as error:
                if len(jobs) == 1 or isinstance(error, _UnusableModelError):
                    raise
                failures += 1
                bar.write(f"dgpst: {error}", file=sys.stderr)
            else:
                bar.write(str(job.out))
            progress(1, 1)
    if failures:
        raise InputError(f"{failures} of {len(jobs)} pictures failed; the others were written.")
    return 0


def _check_engine_options(given: Namespace) -> None:
    if given.engine == "instant":
        if stray := [
            name for name in _DIFFUSION_ONLY if getattr(given, name) is not None and getattr(given, name) is not False
        ]:
            raise InputError(f"--{stray[0].replace('_', '-')} belongs to the diffusion engine; add --engine diffusion.")
        return
    if missing := [text for name, text in _NEEDED.items() if getattr(given, name) is None]:
        raise InputError(f"The diffusion engine also needs {' and '.join(missing)}.")
    if given.keep_complexion:
        raise InputError("--keep-complexion belongs to the instant engine; leave out one of the two.")
    if given.raw and (given.colour, given.light) != (1, 1):
        raise InputError(
            "--colour and --light act in the full-size finish, which --raw skips; leave out one or the other."
        )
    if not find_spec("diffusers"):
        raise InputError(
            "The diffusion engine needs diffusers; run pip install '.[diffusion]' in the project's folder."
        )


def transfer(given: Namespace) -> int:
    _check_engine_options(given)
    check_size(given.size)
    indices(*given.only or ())
    amounts = Amounts(given.strength, given.colour, given.light)
    jobs = plan(given.content, given.reference, given.out, filter(None, (given.mask, given.reference_mask)))
    mask, reference_mask = (read_mask(path) if path else None for path in (given.mask, given.reference_mask))
    models = _Models(given)

    @lru_cache(maxsize=1)
    def read_reference(path: Path) -> Any:
        """The instant engine needs only its analysis, so a large reference is not kept."""
        pixels = read_picture(path).pixels
        return (
            models.instant.analyse(pixels, given.size, models.parsed(pixels)) if given.engine == "instant" else pixels
        )

    if not given.reference.is_dir():
        read_reference(given.reference)

    def work(job: Job, progress: Progress) -> None:
        if job.reference is None:
            raise InputError(f"{given.reference} has no picture named {job.content.stem} to pair with {job.content}.")
        reference, picture = read_reference(job.reference), read_picture(job.content)
        content = picture.pixels
        check_writable(job.out, has_alpha=content.shape[1] == 4 and not given.raw)
        parts = models.parsed(content)
        chosen = given.only and matte(models.instant.analyse(content, given.size, parts).parts, given.only, content)
        shared: dict[str, Any] = {
            "content_mask": product(mask, chosen, size=size_of(content)),
            "reference_mask": reference_mask,
        }
        if given.engine == "instant":
            result = models.instant.transfer(
                content,
                reference,
                amounts,
                keep_complexion=given.keep_complexion,
                size=given.size,
                content_parts=parts,
                **shared,
            )
        elif given.raw:
            result = models.diffusion.generate(content, reference, _settings(given), progress=progress, **shared)
        else:
            settings = _settings(given)
            result = models.diffusion.transfer(
                content, reference, amounts, settings=settings, progress=progress, **shared
            )
        write_picture(job.out, result, picture.bits)

    return _run(jobs, work)


def _settings(given: Namespace) -> Settings:
    return Settings(
        size=given.size,
        gamma=given.strength if given.raw else DEFAULTS.gamma,
        control_strength=DEFAULTS.control_strength if given.control_strength is None else given.control_strength,
        framing="centre_crop" if given.raw else DEFAULTS.framing,
        unwarped_style=given.unwarped,
    )


def regions(given: Namespace) -> int:
    models = _Models(given)
    jobs = plan(given.content, None, given.out)
    if jobs[0].out.suffix.lower() != ".png":
        raise InputError(f"A label map must be a PNG, which {given.out} is not; give a folder, or a .png name.")

    def work(job: Job, progress: Progress) -> None:
        image = read_picture(job.content).pixels
        parts = models.parsed(image)
        parts = models.instant.analyse(image, SIZE).parts if parts is None else parts
        write_picture(job.out, to_labels(parts, size_of(image)) / 255)

    return _run(jobs, work)
