"""Which files the command reads, and where each result goes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files.pictures import PICTURE_SUFFIXES, check_writable, pictures_in


@dataclass(frozen=True)
class Job:
    content: Path
    reference: Path | None
    """None if there are no references, or if the folder of them has none of this name."""
    out: Path


def plan(content: Path, reference: Path | None, out: Path, other_inputs: Iterable[Path] = ()) -> list[Job]:
    """Pair the inputs, and refuse before any work if a result would replace one of them."""
    for path in filter(None, (content, reference)):
        if not path.exists():
            raise InputError(f"There is no {path}; a JPEG, PNG, WebP or TIFF picture, or a folder of them, is needed.")
    contents = pictures_in(content) if content.is_dir() else [content]
    references = [] if reference is None else pictures_in(reference) if reference.is_dir() else [reference]
    many_references = reference is not None and reference.is_dir()
    names_file = out.is_file() or (out.suffix.lower() in PICTURE_SUFFIXES and not out.is_dir())
    if names_file and (content.is_dir() or many_references):
        raise InputError(f"{out} names a file, but a folder of pictures needs a folder for its results.")
    if content.is_dir():
        partners = [namesake(path, references) if many_references else reference for path in contents]
        jobs = list(map(Job, contents, partners, outputs(contents, out)))
    elif many_references:
        jobs = list(map(Job, contents * len(references), references, outputs(references, out)))
    else:
        names_folder = out.is_dir() or not out.suffix
        jobs = [Job(content, reference, outputs(contents, out)[0] if names_folder else out)]
    inputs = {_identity(path) for path in (*contents, *references, *other_inputs) if path.exists()}
    for job in jobs:
        check_writable(job.out)
        if job.out.exists() and _identity(job.out) in inputs:
            raise InputError(f"{job.out} is one of the inputs and would be overwritten; choose another output.")
    return jobs


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def namesake(content: Path, references: list[Path]) -> Path | None:
    alike = [path for path in references if path.stem == content.stem]
    return next((path for path in alike if path.name == content.name), alike[0] if alike else None)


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
