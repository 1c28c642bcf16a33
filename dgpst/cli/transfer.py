"""`dgpst transfer`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..delivery.cube import Cube
from ..delivery.shoot import Delivery
from ..errors import InputError
from ..files.folders import VIDEO_SUFFIXES
from ..files.jobs import Job, plan, strengths
from ..files.picture import Picture
from ..files.reading import read_mask, read_picture
from ..imaging.images import check_selected, size_of, working_size
from ..instant.look import Look, as_look
from ..instant.policy import Taking
from ..instant.portrait import Portrait
from ..instant.transfer import Styled, Transfer, taken_from
from ..regions.choice import Choice, check_person
from ..settings import DEFAULTS, Amounts, Progress, Settings, check_size
from ..standalone.limits import content_limit, reference_limit
from .arguments import EXAMPLE_OUT
from .engines import NEEDED, Models, check_diffusion_files, ending_the_run
from .running import Bar, end_with

_INSTANT_ONLY = ("keep_complexion", "take", "amount")
_DIFFUSION_ONLY = (*NEEDED, "sd_config", "preset", "control_strength", "unwarped", "raw", "whole_frame")
_NO_SAY = ("content", "reference", "out", "overwrite", "cube", "strength")
"""Options that a result does not depend on, or that are counted apart."""
Style = Callable[[Job, Picture, Progress], Styled]


@torch.inference_mode()
def transfer(given: Namespace) -> int:
    _check_options(given)
    sweep = strengths(given.strength)
    amounts = Amounts(sweep[0], given.colour, given.light, given.medium)
    cube, models = given.cube and Cube(given.cube), Models(given)
    if given.content.suffix.lower() in VIDEO_SUFFIXES and not given.content.is_dir():
        _video(given, amounts, models, cube)
    else:
        _pictures(given, amounts, sweep if sweep[1:] else (), models, cube)
    return 0


def _check_options(given: Namespace) -> None:
    check_size(given.size)
    Choice.of(given.only, given.person)
    check_person("reference person", given.reference_person)
    _taking(given)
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


def _video(given: Namespace, amounts: Amounts, models: Models, cube: Cube | None) -> None:
    from ..delivery.video import style_video, video_mask
    from ..files.video import Video

    stray = {
        "--engine diffusion": given.engine != "instant",
        "--parser": given.parser,
        "--format": given.format,
        "More than one --strength": strengths(given.strength)[1:],
        "A folder of references": given.reference.is_dir(),
    }
    if any(stray.values()):
        raise InputError(f"{next(name for name, is_given in stray.items() if is_given)} is for pictures, not a video.")
    video, look, mask = (
        Video(given.content),
        _look(given, given.reference, models),
        video_mask(given.mask and read_mask(given.mask)),
    )
    video.check_output(given.out)
    with Bar(1) as bar:
        options = {"keep_location": given.keep_location, "progress": bar.within, "on_result": cube and cube.add}
        style_video(models.instant, video, look, given.out, amounts, content_mask=mask, **options, **_options(given))
    print(given.out)
    if cube:
        print(cube.write(), file=sys.stderr)


def _pictures(given: Namespace, amounts: Amounts, sweep: tuple[float, ...], models: Models, cube: Cube | None) -> None:
    if cube and (sweep or given.reference.is_dir()):
        raise InputError("A LUT holds one look at one strength; leave out --cube, or the others.")
    jobs = plan(
        given.content,
        given.reference,
        given.out,
        other_inputs=filter(None, (given.mask, given.reference_mask)),
        overwrite=given.overwrite,
        name_is_ours=given.out is EXAMPLE_OUT,
        format=given.format,
        sweep=sweep,
    )
    mask, is_shoot = given.mask and read_mask(given.mask), given.content.is_dir() or given.reference.is_dir()
    prepare = _instant if given.engine == "instant" else _diffusion
    # What can be refused without a model is, and a run that has nothing to do loads none.
    unused = [] if given.reference.is_dir() else [_look(given, given.reference, models)]

    @lru_cache(1)
    def style_for(path: Path) -> Style:
        if given.reference.is_dir():
            return prepare(given, _look(given, path, models), amounts, mask, models)
        with ending_the_run():
            ready = prepare(given, unused[0], amounts, mask, models)
        unused.clear()
        return ready

    def style(job: Job, picture: Picture) -> Styled:
        if job.reference is None:
            raise InputError(f"{given.reference} has no picture named {job.content.stem} to pair with {job.content}.")
        check_selected(picture.pixels, mask)
        return style_for(job.reference)(job, picture, bar.within)

    options = {name: _stamped(value) for name, value in vars(given).items() if name not in _NO_SAY}
    with Bar(len(jobs)) as bar:
        delivered = Delivery(
            style,
            (lambda job: (options, _stamped(job.reference), job.strength, amounts)) if is_shoot else None,
            None if given.raw or given.whole_frame else lambda pixels: _seen(given, pixels, models),
            given.keep_location,
            cube and (lambda _, before, after: cube.add(before, after)),
            lambda one: bar.tell(one.job, one.failure, one.was_up_to_date),
            lambda *_: bar.advance(),
        ).run(jobs, review=is_shoot)
    for line in (*delivered.to_check, *delivered.notes, *(f"Contact sheet: {path}" for path in delivered.sheets)):
        print(line, file=sys.stderr)
    if cube and len(delivered.failures) < len(jobs):
        print(cube.write(), file=sys.stderr)
    end_with(delivered.failures, len(jobs))


def _look(given: Namespace, path: Path, models: Models) -> Look:
    mask = given.reference_mask and read_mask(given.reference_mask)
    if look := as_look(path, mask, given.reference_person):
        taken_from(look, _taking(given))
        return look
    picture = read_picture(path)
    return Look.of(picture, mask=mask, person=given.reference_person, regions=models.parsed(picture.pixels))


def _taking(given: Namespace) -> Taking:
    return Taking.of(given.take or "all", ",".join(given.amount or ()), given.keep_complexion, given.medium)


def _options(given: Namespace) -> dict[str, Any]:
    same = {name: getattr(given, name) for name in ("keep_complexion", "size", "only", "person")}
    return same | {"take": given.take or "all", "part_amounts": ",".join(given.amount or ())}


def _instant(given: Namespace, look: Look, amounts: Amounts, mask: Tensor | None, models: Models) -> Style:
    ready = Transfer(models.instant, look, amounts, **_options(given)).analysed()
    return lambda job, picture, _: ready.at(job.strength).styled(picture, mask, models.parsed(picture.pixels))


def _diffusion(given: Namespace, look: Look, amounts: Amounts, mask: Tensor | None, models: Models) -> Style:
    theirs, choice = look.only_reference(), Choice.of(given.only, given.person)
    reference, lends = theirs.pixels, theirs.mask
    if theirs.person:
        lends = reference_limit(models.instant, reference, lends, theirs.person, theirs.regions, theirs.name)

    def style(job: Job, picture: Picture, progress: Progress) -> Styled:
        content, own = picture.pixels, amounts if job.strength is None else replace(amounts, strength=job.strength)
        # Before the models load, which takes long.
        for image in (content, reference):
            working_size(size_of(image), given.size)
        shared: dict[str, Any] = {"content_mask": mask, "reference_mask": lends, "progress": progress}
        if choice.limits:
            shared["content_mask"] = content_limit(models.instant, picture, mask, choice, models.parsed(content))
        settings = _settings(given, own.strength)
        if given.raw:
            return Styled(models.diffusion.generate(content, reference, settings, **shared))
        shared |= {"whole_frame": given.whole_frame, "analyse": lambda pixels: _seen(given, pixels, models)}
        return Styled(models.diffusion.transfer(content, reference, own, settings=settings, **shared))

    return style


def _seen(given: Namespace, pixels: Tensor, models: Models) -> Portrait:
    size = given.size if given.engine == "instant" else DEFAULTS.size
    return models.instant.analyse(pixels, size, models.parsed(pixels))


def _settings(given: Namespace, strength: float) -> Settings:
    return Settings(
        size=given.size,
        gamma=strength if given.raw else DEFAULTS.gamma,
        control_strength=DEFAULTS.control_strength if given.control_strength is None else given.control_strength,
        framing="centre_crop" if given.raw else DEFAULTS.framing,
        unwarped_style=given.unwarped,
        preset=given.preset or DEFAULTS.preset,
    )


def _stamped(value: object) -> object:
    """A file or a model's folder, by what changes when it does."""
    if not isinstance(value, str | Path) or not (value and (path := Path(value)).exists()):
        return value
    files = sorted(one for one in path.rglob("*") if one.is_file()) if path.is_dir() else [path]
    return [(one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in files]
