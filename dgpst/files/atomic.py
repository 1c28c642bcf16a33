"""Files that appear whole or not at all."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psutil

from ..errors import InputError

_PARTIAL = re.compile(r"\.[0-9a-f]{32}(?:\.(\d+))?\.partial")
"""With the number of the process that is writing it."""


@contextmanager
def replacing(path: Path, *failures: type[Exception]) -> Iterator[Path]:
    """A path to write to, which replaces `path` once the block ends. `failures` are reported as OSError is."""
    partial = path.with_name(f".{uuid4().hex}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, *failures) as error:
        raise InputError(f"{path} could not be written ({' '.join(str(error).split())}).") from error
    finally:
        if partial.exists():
            partial.unlink()


def check_writable(folder: Path) -> None:
    """By trying, and without making the folder."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.is_symlink() or place.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Nothing can be written to {folder} ({error.strerror}); choose another output.") from error


def remove_partials(folder: Path) -> None:
    """Remove what killed runs were writing."""
    for path in folder.glob(".*.partial"):
        if (found := _PARTIAL.fullmatch(path.name)) and not (found[1] and _may_be_writing(int(found[1]), path)):
            path.unlink(missing_ok=True)


def _may_be_writing(process: int, path: Path) -> bool:
    """In a container, the next run often gets the killed one's number."""
    try:
        return psutil.Process(process).create_time() <= path.stat().st_mtime + 1
    except psutil.AccessDenied:
        return True
    except (psutil.NoSuchProcess, FileNotFoundError):
        return False
