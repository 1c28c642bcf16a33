"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from ..errors import InputError

PARTIAL = ".*.partial"


@contextmanager
def replacing(path: Path, *failures: type[Exception]) -> Iterator[Path]:
    """A path to write to, which replaces `path` once the block ends. `failures` are reported as OSError is."""
    partial = path.with_name(PARTIAL.replace("*", uuid4().hex))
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
