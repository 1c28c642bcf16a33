"""The progress and the ending of a run over files."""

import sys
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..files.jobs import Job


class Bar:
    def __init__(self, count: int) -> None:
        layout = "{l_bar}{bar}| {n:.1f}/{total} [{elapsed}<{remaining}]"
        self._bar, self._count, self._finished = (
            tqdm(total=count, bar_format=layout, leave=False, disable=None),
            count,
            0,
        )

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *_: Any) -> None:
        self._bar.close()

    def within(self, done: int, total: int) -> None:
        """Of the present file."""
        self._bar.update(self._finished + done / total - self._bar.n)

    def tell(self, job: Job, failure: str | None, was_up_to_date: bool = False) -> None:
        if not failure:
            self._bar.write(f"{job.out} is up to date." if was_up_to_date else str(job.out), file=sys.stdout)
        elif self._count > 1:
            self._bar.write(f"dgpst: {failure}", file=sys.stderr)

    def advance(self) -> None:
        self.within(1, 1)
        self._finished += 1


def end_with(failures: list[str], count: int) -> None:
    if failures:
        raise InputError(
            failures[0] if count == 1 else f"{len(failures)} of {count} pictures failed; the others were written."
        )
