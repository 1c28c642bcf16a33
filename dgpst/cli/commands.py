"""`dgpst transfer` and `dgpst regions`. Each returns the exit status."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..errors import InputError
from ..files.jobs import Job, attempt, plan
from ..files.reading import read_mask, read_picture
from ..files.writing import check_format
from ..imaging.images import check_lends, size_of, working_size
from ..instant.policy import Taking
from ..instant.portrait import Portrait
from ..regions.choice import Choice, check_person
from ..regions.labels import to_labels
from ..settings import DEFAULTS, Amounts, Progress, Settings, check_size
from ..standalone.limits import content_limit, reference_limit
from .arguments import EXAMPLE_OUT
from .engines import NEEDED, Models, check_diffusion_files

_INSTANT_ONLY = ("keep_complexion", "take", "amount")
_DIFFUSION_ONLY = (*NEEDED, "sd_config", "preset", "control_strength", "unwarped", "raw", "whole_frame")


@torch.inference_mode()
def _run(jobs: list[Job], work: Callable[[Job, Progress], None]) -> int:
    """Keep going past a bad picture, and report it."""
    failures = finished = 0
    layout = "{l_bar}{bar}| {n:.1f}/{total} [{elapsed}<{remaining}]"
    with tqdm(total=len(jobs), bar_format=layout, leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.update(finished + done / total - bar.n)

        for job in jobs:
            failure = attempt(partial(work, job, progress), job.content)
            if failure and len(jobs) == 1:
                raise InputError(failure)
            bar.write(f"dgpst: {failure}" if failure else str(job.out), file=sys.stderr if failure else sys.stdout)
            progress(1, 1)
            failures, finished = failures + bool(failure), finished + 1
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
    check_diffusion_files(given)
    if stray := [name for name in _INSTANT_ONLY if getattr(given, name)]:
        raise InputError(f"--{stray[0].replace('_', '-')} belongs to the instant engine; leave out one of the two.")
    if given.raw and (given.colour, given.light, given.medium) != (1, 1, 0):
        raise InputError(
            "--colour, --light and --medium act in the full-size finish, which --raw skips; leave out one or the other."
        )


def transfer(given: Namespace) -> int:
    _check_engine_options(given)
    check_size(given.size)
    choice = Choice.of(given.only, given.person)
    check_person("reference person", given.reference_person)
    amounts = Amounts(given.strength, given.colour, given.light, given.medium)
    take, part_amounts = given.take or "all", ",".join(given.amount or ())
    Taking.of(take, part_amounts)
    jobs = plan(
        given.content,
        given.reference,
        given.out,
        other_inputs=filter(None, (given.mask, given.reference_mask)),
        overwrite=given.overwrite,
        name_is_ours=given.out is EXAMPLE_OUT,
    )
    mask, reference_mask = (read_mask(path) if path else None for path in (given.mask, given.reference_mask))
    models = Models(given)

    def analyse(pixels: Tensor) -> Portrait:
        return models.instant.analyse(pixels, regions=models.parsed(pixels))

    @lru_cache(maxsize=1)
    def read_reference(path: Path) -> tuple[Any, Tensor | None, Tensor | None]:
        """With its mask and regions. Without a medium the instant engine needs only its analysis, which is smaller."""
        picture, person = read_picture(path), given.reference_person
        pixels = picture.pixels
        check_lends(pixels, reference_mask)
        if given.engine == "instant":
            regions = models.parsed(pixels)
            lender = models.instant.lender(picture, person, reference_mask, given.size, regions)
            return picture if amounts.medium else lender, reference_mask, regions
        if person:
            return pixels, reference_limit(models.instant, picture, reference_mask, person, models.parsed(pixels)), None
        return pixels, reference_mask, None

    if not given.reference.is_dir():
        read_reference(given.reference)

    def work(job: Job, progress: Progress) -> None:
        if job.reference is None:
            raise InputError(f"{given.reference} has no picture named {job.content.stem} to pair with {job.content}.")
        (reference, lends, their_regions), picture = read_reference(job.reference), read_picture(job.content)
        content = picture.pixels
        check_format(job.out, has_alpha=content.shape[1] == 4 and not given.raw)
        if given.engine == "instant":
            result = models.instant.transfer(
                picture,
                reference,
                amounts,
                keep_complexion=given.keep_complexion,
                size=given.size,
                content_mask=mask,
                reference_mask=lends,
                content_regions=models.parsed(content),
                reference_regions=their_regions,
                only=given.only,
                person=given.person,
                reference_person=given.reference_person,
                take=take,
                part_amounts=part_amounts,
            )
            return job.write(result, picture, given.keep_location)
        # Before the models load, which takes long.
        for image in (content, reference):
            working_size(size_of(image), given.size)
        shared: dict[str, Any] = {"content_mask": mask, "reference_mask": lends, "progress": progress}
        if choice.limits:
            shared["content_mask"] = content_limit(models.instant, picture, mask, choice, models.parsed(content))
        if given.raw:
            result = models.diffusion.generate(content, reference, _settings(given), **shared)
        else:
            shared |= {"settings": _settings(given), "whole_frame": given.whole_frame, "analyse": analyse}
            result = models.diffusion.transfer(content, reference, amounts, **shared)
        return job.write(result, picture, given.keep_location)

    return _run(jobs, work)


def _settings(given: Namespace) -> Settings:
    return Settings(
        size=given.size,
        gamma=given.strength if given.raw else DEFAULTS.gamma,
        control_strength=DEFAULTS.control_strength if given.control_strength is None else given.control_strength,
        framing="centre_crop" if given.raw else DEFAULTS.framing,
        unwarped_style=given.unwarped,
        preset=given.preset or DEFAULTS.preset,
    )


def regions(given: Namespace) -> int:
    of_masks = [name for name in ("only", "feather", "grow") if getattr(given, name) is not None]
    if given.preview and of_masks:
        raise InputError(f"--{of_masks[0]} shapes a mask, and --preview shows all parts; leave out one of the two.")
    choice, models = Choice.of(given.only, given.person, given.feather or 0, given.grow or 0), Models(given)
    kind = "preview" if given.preview else "mask" if of_masks or choice.person else "labels"
    jobs = plan(given.content, None, given.out, kind=kind, overwrite=given.overwrite)
    if kind == "labels" and jobs[0].out.suffix.lower() != ".png":
        raise InputError(f"A label map must be a PNG, which {given.out} is not; give a folder, or a .png name.")

    def work(job: Job, progress: Progress) -> None:
        picture = read_picture(job.content)
        image = picture.pixels
        if kind == "labels":
            job.write(to_labels(models.regions(image), size_of(image)) / 255)
        elif kind == "preview":
            job.write(models.instant.preview(picture, person=choice.person, regions=models.parsed(image)))
        else:
            edge: dict[str, Any] = {"feather": choice.feather, "grow": choice.grow}
            job.write(
                models.instant.mask(picture, given.only, person=choice.person, regions=models.parsed(image), **edge)
            )

    return _run(jobs, work)
