"""Works through a folder: skips what is up to date, goes on past a bad picture, and leaves a review."""

import hashlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..files.folders import passed_over
from ..files.given import ImageLike, as_mask, as_path
from ..files.jobs import Job, attempt, plan
from ..files.ownership import mark_of
from ..files.picture import Picture
from ..files.reading import read_picture
from ..files.writing import check_format
from ..instant.engine import InstantEngine
from ..instant.look import Look
from ..instant.portrait import Portrait
from ..instant.transfer import Styled, Transfer
from ..memo import digest
from ..settings import FULL, Amounts, Format, Progress, check_progress
from .contact_sheet import PAIRS_ON_PAGE, page, thumbnail
from .doubts import DOUBTS, doubts

REVIEW = "review"
"""The folder of the contact sheets, inside that of the results."""
_Pairs = dict[Job, list[Image.Image]]
_Done = TypeVar("_Done")


@dataclass(frozen=True)
class Outcome:
    job: Job
    failure: str | None = None
    was_up_to_date: bool = False
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


_Write = Callable[[Job], Outcome]


@dataclass
class Delivered:
    outcomes: list[Outcome] = field(default_factory=list)
    sheets: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[str]:
        return [one.failure for one in self.outcomes if one.failure]

    @property
    def to_check(self) -> list[str]:
        doubted = (one for one in self.outcomes if one.doubts)
        return [f"Check {one.job.out.name}: {'; '.join(DOUBTS[name] for name in one.doubts)}." for one in doubted]

    def __str__(self) -> str:
        count, kept = len(self.outcomes), sum(one.was_up_to_date for one in self.outcomes)
        saved = f"{count - len(self.failures)} of {count} pictures were saved in {self.outcomes[0].job.out.parent}."
        saved += f" {kept} of them were up to date." * bool(kept)
        sheets = [f"Contact sheet: {path}" for path in self.sheets]
        notes = [*self.notes, *(text for one in self.outcomes for text in one.notes)]
        return "\n".join([saved, *self.failures, *self.to_check, *sheets, *dict.fromkeys(filter(None, notes))])


@dataclass(frozen=True)
class Delivery:
    style: Callable[[Job, Picture], Styled]
    recipe: Callable[[Job], object] | None
    """All but its picture that a result depends on. Without it, everything is made anew."""
    see: Callable[[Tensor], Portrait] | None
    """For the doubts, where styling made no analysis."""
    keep_location: bool = False
    on_result: Callable[[Job, Tensor, Tensor], None] | None = None
    """Is shown each picture and its result before that is written, and also those that were up to date."""
    on_outcome: Callable[[Outcome], None] = lambda _: None
    """Is told in order, from another thread."""
    progress: Progress | None = None
    check_path: Callable[[Path], None] = lambda _: None
    """Refuses a file that is not to be read or written."""

    @torch.inference_mode()
    def run(self, jobs: Sequence[Job], review: bool) -> Delivered:
        """While one picture is worked on, the next is read and the last is written."""
        delivered, pairs, writes = Delivered(), {} if review else None, deque()
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = deque([reader.submit(self._read, jobs[0])])
            for done, job in enumerate(jobs, 1):
                reads += [reader.submit(self._read, following) for following in jobs[done : done + 1]]
                writes.append(writer.submit(self._ended, job, _attempted(job, self._styled, reads.popleft(), pairs)))
                if self.progress:
                    self.progress(done, len(jobs))
                ends_page = done == len(jobs) or not done % PAIRS_ON_PAGE
                while len(writes) > (0 if ends_page else 1):
                    delivered.outcomes.append(writes.popleft().result())
                if pairs is not None and ends_page:
                    self.check_path(jobs[0].out.parent / REVIEW)
                    _write_sheet(delivered, delivered.outcomes[(done - 1) // PAIRS_ON_PAGE * PAIRS_ON_PAGE :], pairs)
                    pairs.clear()
        for path in (jobs[0].out.parent / REVIEW).glob("contact-sheet-*.jpg") if review else ():
            if path not in delivered.sheets and mark_of(path, "sheet"):
                path.unlink()
        return delivered

    def _read(self, job: Job) -> Outcome | tuple[Picture, str]:
        """The picture and its recipe, unless its result is up to date."""
        self.check_path(job.content)
        recipe = _hashed(_file_hash(job.content), _code(), self.keep_location, self.recipe(job)) if self.recipe else ""
        if recipe and (mark := mark_of(job.out, job.kind)) and mark.recipe == recipe:
            return Outcome(job, was_up_to_date=True, doubts=mark.doubts)
        picture = read_picture(job.content)
        check_format(job.out, has_alpha=picture.pixels.shape[1] == 4)
        return picture, recipe

    def _styled(self, job: Job, read: Future[Outcome | tuple[Picture, str]], pairs: _Pairs | None) -> Outcome | _Write:
        if isinstance(found := read.result(), Outcome):
            if self.on_result:
                self.on_result(job, *(read_picture(path).pixels for path in (job.content, job.out)))
            return found
        picture, recipe = found
        result, seen = self.style(job, picture)
        doubted = doubts(seen or self.see(picture.pixels), result) if self.see and pairs is not None else ()
        if pairs is not None:
            pairs[job] = [thumbnail(picture.pixels), thumbnail(result)]
        if self.on_result:
            self.on_result(job, picture.pixels, result)
        source = replace(picture, pixels=result)

        def write(job: Job) -> Outcome:
            job.write(result, source, self.keep_location, recipe, doubted)
            return Outcome(job, doubts=doubted, notes=source.notes)

        return write

    def _ended(self, job: Job, left: Outcome | _Write) -> Outcome:
        self.on_outcome(outcome := left if isinstance(left, Outcome) else _attempted(job, left))
        return outcome


def _attempted(job: Job, work: Callable[..., _Done], *arguments: Any) -> _Done | Outcome:
    done: list[_Done] = []
    failure = attempt(lambda: done.append(work(job, *arguments)), job.content)
    return Outcome(job, failure) if failure else done[0]


def style_folder(
    engine: InstantEngine,
    folder: str | Path,
    reference: ImageLike | Look,
    out: str | Path,
    amounts: Amounts = FULL,
    *,
    format: Format = "png",
    sweep: str | Sequence[float] = (),
    overwrite: bool = False,
    keep_location: bool = False,
    content_mask: ImageLike | None = None,
    progress: Progress | None = None,
    on_result: Callable[[Job, Tensor, Tensor], None] | None = None,
    remedy: str = "pass overwrite=True",
    check_path: Callable[[Path], None] = lambda _: None,
    **options: Any,
) -> Delivered:
    """Each picture under its own name, or once for each strength of `sweep`. `options` are those of `transfer`."""
    check_progress(progress)
    folder, mask = as_path(folder), as_mask(content_mask, "content mask")
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    inputs = [Path(reference)] if isinstance(reference, str | Path) else []
    jobs = plan(
        folder, None, as_path(out), other_inputs=inputs, overwrite=overwrite, remedy=remedy, format=format, sweep=sweep
    )
    limits = {name: options.pop(f"reference_{name}", None) for name in ("mask", "person", "regions")}
    look = Look.of(reference, **limits)
    transfer = Transfer(engine, look, amounts, **options).analysed()
    recipe = look.fingerprint(), digest(mask), amounts, sorted(options.items()), engine.fingerprint
    del look, reference
    delivered = Delivery(
        lambda job, picture: transfer.at(job.strength).styled(picture, mask),
        lambda job: (recipe, job.strength),
        lambda pixels: engine.analyse(pixels, transfer.size),
        keep_location,
        on_result,
        progress=progress,
        check_path=check_path,
    ).run(jobs, review=True)
    delivered.notes.append(passed_over(folder))
    return delivered


def _write_sheet(delivered: Delivered, outcomes: list[Outcome], pairs: _Pairs) -> None:
    if not (shown := [one for one in outcomes if not one.failure]):
        return
    path = shown[0].job.out.parent / REVIEW / f"contact-sheet-{len(delivered.sheets) + 1}.jpg"
    recipe, mark = (
        _hashed([(one.job.out.name, one.job.out.stat().st_mtime_ns) for one in shown]),
        mark_of(path, "sheet"),
    )
    if path.exists() and not mark:
        delivered.notes.append(f"{path} has been edited or is not ours, so it was left as it is.")
        return
    if not (mark and mark.recipe == recipe):
        for job in (one.job for one in shown if one.job not in pairs):
            pairs[job] = [thumbnail(read_picture(file).pixels) for file in (job.content, job.out)]
        sheet = page([(one.job.out.name, one.doubts, pairs[one.job]) for one in shown])
        Job(path, None, path, "sheet").write(sheet, recipe=recipe)
    delivered.sheets.append(path)


def _hashed(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _file_hash(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        # Reading it as a picture says why.
        return ""


@cache
def _code() -> str:
    """An update may give other pictures."""
    files = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".safetensors"))
    return _hashed(list(map(_file_hash, files)))
