"""Which files a run reads and where each result goes, for the command and the folder node alike."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ..errors import InputError, UnusableModelError
from .atomic import check_writable, replacing, sweep
from .folders import FORMATS, READ_SUFFIXES, namesakes, pictures_in
from .ownership import is_ours, marked
from .picture import Picture
from .writing import check_format, encoded


@dataclass(frozen=True)
class Job:
    content: Path
    reference: Path | None
    """None if there are no references, or if the folder of them has none of this name."""
    out: Path
    kind: str
    """Of result. One kind never replaces another."""

    def write(self, pixels: Tensor, source: Picture | None = None, keep_location: bool = False) -> None:
        data = encoded(self.out, pixels, None, source, keep_location)
        with replacing(self.out) as partial:
            partial.write_bytes(marked(data, self.kind) if self.out.suffix.lower() == ".png" else data)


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
) -> list[Job]:
    """Pair the inputs, and refuse before any work if a result cannot be written, or would replace a user's file.

    A file that `out` names is replaced, unless `name_is_ours`. An input never is.
    """
    for path in filter(None, (content, reference)):
        if not path.exists():
            raise InputError(f"There is no {path}; a {FORMATS} picture, or a folder of them, is needed.")
    contents = pictures_in(content) if content.is_dir() else [content]
    many_references = reference is not None and reference.is_dir()
    references = [] if reference is None else pictures_in(reference) if many_references else [reference]
    many = content.is_dir() or many_references
    names_file = not out.is_dir() and (
        out.exists() or (out.suffix.lower() in READ_SUFFIXES if many else bool(out.suffix))
    )
    if names_file and many:
        raise InputError(f"{out} names a file, but a folder of pictures needs a folder for its results.")
    if content.is_dir():
        partners = namesakes(contents, references) if many_references else [reference] * len(contents)
        triples = zip(contents, partners, outputs(contents, out), strict=True)
    elif many_references:
        triples = zip(contents * len(references), references, outputs(references, out), strict=True)
    else:
        triples = [(content, reference, out if names_file else outputs(contents, out)[0])]
    jobs = [Job(*triple, kind) for triple in triples]
    inputs = {_identity(path) for path in (*contents, *references, *other_inputs) if path.exists()}
    for job in jobs:
        check_format(job.out)
        if job.out.exists() and _identity(job.out) in inputs:
            raise InputError(f"{job.out} is one of the inputs and would be overwritten; choose another output.")
    if not overwrite and (name_is_ours or not names_file):
        taken = [job.out for job in jobs if job.out.exists() and not is_ours(job.out, kind)]
        if taken:
            others = f" (and {len(taken) - 1} more)" if taken[1:] else ""
            raise InputError(
                f"{taken[0]}{others} is not an untouched result of an earlier run, and would be replaced; "
                f"choose another output, or {remedy}."
            )
    check_writable(jobs[0].out.parent)
    sweep(jobs[0].out.parent)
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


def outputs(pictures: list[Path], folder: Path) -> list[Path]:
    """NAME.png. Of pictures that share a NAME, the later ones keep their extension in it: a.png, a.tif.png."""
    taken: set[str] = set()
    paths = []
    for picture in pictures:
        name = picture.stem
        while name.casefold() in taken:
            name += picture.suffix
        taken.add(name.casefold())
        paths.append(folder / f"{name}.png")
    return paths
