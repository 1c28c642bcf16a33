"""Which files of a folder are pictures, and how two folders pair."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError, note

READ_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".gif"}
)
FORMATS = "JPEG, PNG, WebP, TIFF, HEIC, AVIF or GIF"
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".mxf", ".mpg"})
LOOK_SUFFIX = ".look"
_SIDECARS = frozenset({".xmp", ".aae", ".db", ".ini"})
_MOST_NAMED = 20


def is_picture(path: Path, suffixes: frozenset[str] = READ_SUFFIXES) -> bool:
    return path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()


def pictures_in(folder: Path, suffixes: frozenset[str] = READ_SUFFIXES) -> list[Path]:
    """In order of name. Whatever else might be a picture is named in a note."""
    found = sorted(path for path in folder.iterdir() if is_picture(path, suffixes))
    others = passed_over(folder, suffixes)
    if not found:
        raise InputError(f"{folder} holds no {FORMATS} picture. {others}".strip())
    if others:
        note(others)
    return found


def passed_over(folder: Path, suffixes: frozenset[str] = READ_SUFFIXES) -> str:
    """A sentence, or nothing."""
    others = (x for x in folder.iterdir() if x.suffix.lower() not in _SIDECARS and not is_picture(x, suffixes))
    names = sorted(path.name + "/" * path.is_dir() for path in others if not path.name.startswith("."))
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"Passed over in {folder}, as not {FORMATS}: {', '.join(names[:_MOST_NAMED])}{more}." if names else ""


def namesakes(pictures: Iterable[Path], candidates: list[Path]) -> list[Path | None]:
    """For each picture, the candidate of its name; failing that, the first with another extension."""
    by_name, by_stem = {path.name: path for path in candidates}, {path.stem: path for path in reversed(candidates)}
    return [by_name.get(picture.name) or by_stem.get(picture.stem) for picture in pictures]
