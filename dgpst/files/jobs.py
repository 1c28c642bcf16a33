"""Which files a run reads and where each result goes, for the command and the folder node alike."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from ..errors import InputError, UnusableModelError
from ..settings import Format, check_choice, check_number
from .atomic import check_writable, remove_partials, replacing
from .folders import FORMATS, LOOK_SUFFIX, READ_SUFFIXES, namesakes, pictures_in
from .ownership import Mark, mark_of, marked
from .picture import Picture
from .writing import WRITE_SUFFIXES, check_format, encoded


@dataclass(frozen=True)
class Job:
    content: Path
    reference: Path | None
    """None if there are no references, or if the folder of them has none of this name."""
    out: Path
    kind: str
    """Of result. One kind never replaces another."""
    strength: float | None = None
    """In a sweep."""

    def write(
        self,
        pixels: Tensor,
        source: Picture | None = None,
        keep_location: bool = False,
        recipe: str = "",
        doubts: tuple[str, ...] = (),
    ) -> None:
        data = encoded(self.out, pixels, None, source, keep_location)
        with replacing(self.out) as partial:
            partial.write_bytes(marked(data, self.out.suffix, self.kind, Mark(recipe, doubts)))


def plan(
    content: Path,
    reference: Path | None,
    out: Path,
    *,
    kind: str = "picture",
    other_inputs: Iterable[Path] = (),
    overwrite: bool = False,
    name_is_ours: bool = False,
    remedy: str = "add --overwrite",
    format: Format | None = None,
    sweep: str | Sequence[float] = (),
) -> list[Job]:
    """Pair the inputs, and refuse before any work if a result cannot be written, or would replace a user's file.

    A file that `out` names is replaced, unless `name_is_ours`. An input never is.
    """
    for path in filter(None, (content, reference)):
        if not path.exists():
            raise InputError(f"There is no {path}; a {FORMATS} picture, or a folder of them, is needed.")
    contents = pictures_in(content) if content.is_dir() else [content]
    many_references = reference is not None and reference.is_dir()
    lending = READ_SUFFIXES | {LOOK_SUFFIX}
    references = [] if reference is None else pictures_in(reference, lending) if many_references else [reference]
    many = content.is_dir() or many_references
    names_file = not out.is_dir() and (
        out.exists() or (out.suffix.lower() in READ_SUFFIXES if many else bool(out.suffix))
    )
    if names_file and many:
        raise InputError(f"{out} names a file, but a folder of pictures needs a folder for its results.")
    if names_file and format:
        raise InputError(f"{out} has its format in its name; leave out one of the two, or give a folder.")
    check_choice("format", format := format or "png", Format)
    if content.is_dir():
        partners = namesakes(contents, references) if many_references else [reference] * len(contents)
        triples = zip(contents, partners, outputs(contents, out, format), strict=True)
    elif many_references:
        triples = zip(contents * len(references), references, outputs(references, out, format, content), strict=True)
    else:
        triples = [(content, reference, out if names_file else outputs(contents, out, format)[0])]
    jobs = [Job(*triple, kind) for triple in triples]
    if values := strengths(sweep):
        jobs, name_is_ours = [_at_strength(job, value) for job in jobs for value in values], True
    inputs = {_identity(path) for path in (*contents, *references, *other_inputs) if path.exists()}
    for job in jobs:
        check_format(job.out)
        if job.out.exists() and _identity(job.out) in inputs:
            raise InputError(f"{job.out} is one of the inputs and would be overwritten; choose another output.")
    if not overwrite and (name_is_ours or not names_file):
        taken = [job.out for job in jobs if job.out.exists() and not mark_of(job.out, kind)]
        if taken:
            others = f" (and {len(taken) - 1} more)" if taken[1:] else ""
            raise InputError(
                f"{taken[0]}{others} is not an untouched result of an earlier run, and would be replaced; "
                f"choose another output, or {remedy}."
            )
    check_writable(jobs[0].out.parent)
    remove_partials(jobs[0].out.parent)
    return jobs


def attempt(work: Callable[[], None], picture: Path) -> str | None:
    """Why the work failed, if it did. One bad or oversized picture does not end a folder."""
    try:
        work()
    except UnusableModelError:
        raise
    except InputError as error:
        return str(error) if str(picture) in str(error) else f"{picture}: {error}"
    except (MemoryError, RuntimeError) as error:
        # PyTorch has no class of its own for a failed allocation on a CPU or a Mac.
        if isinstance(error, RuntimeError) and not re.search(
            "out of memory|allocate memory|not enough memory", str(error)
        ):
            raise
        return f"{picture} needs more memory than is free; close other programs, or make it smaller."
    return None


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def strengths(given: str | Sequence[float]) -> tuple[float, ...]:
    """Such as "0.3,0.6,1"."""
    try:
        values = [float(one) for one in (given.split(",") if isinstance(given, str) and given.strip() else given)]
    except (TypeError, ValueError) as error:
        raise InputError(f"The strength is {given!r}; give a number, or several like 0.3,0.6,1.") from error
    for value in values:
        check_number("strength", value)
    return tuple(dict.fromkeys(round(value, 6) for value in values))


def _at_strength(job: Job, value: float) -> Job:
    return replace(job, out=job.out.with_stem(f"{job.out.stem}_strength-{value:g}"), strength=value)


def outputs(pictures: list[Path], folder: Path, format: Format = "png", content: Path | None = None) -> list[Path]:
    """NAME.png. Of pictures that share a NAME, the later ones keep their extension in it: a.png, a.tif.png.

    The `same` format is that of `content`, or of each picture; and PNG if that cannot be written.
    """
    taken: set[str] = set()
    paths = []
    for picture in pictures:
        name = picture.stem
        while name.casefold() in taken:
            name += picture.suffix
        taken.add(name.casefold())
        own = re.sub(r"(?i)\.(jpe|jfif)$", ".jpg", (content or picture).suffix)
        suffix = f".{format}" if format != "same" else own if own.lower() in WRITE_SUFFIXES else ".png"
        paths.append(folder / f"{name}{suffix}")
    return paths
