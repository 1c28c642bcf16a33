"""Where results go, and what is never replaced."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from dgpst import InputError, read_picture, write_picture
from dgpst.files.folders import namesakes, pictures_in
from dgpst.files.jobs import attempt, plan

from support import seeded


@pytest.fixture
def photo(tmp_path):
    write_picture(tmp_path / "in/a.jpg", seeded(1, 3, 8, 8))
    return tmp_path / "in/a.jpg"


def test_under_our_name_only_our_own_untouched_result_of_that_kind_is_replaced(photo, tmp_path):
    [job] = plan(photo, None, out := tmp_path / "out")
    job.write(seeded(1, 3, 8, 8))
    assert plan(photo, None, out) == [job] and read_picture(job.out).pixels.shape == (1, 3, 8, 8)
    with pytest.raises(InputError, match="--overwrite"):
        plan(photo, None, out, kind="labels")
    # An editor that keeps the mark.
    marked, edited = job.out.read_bytes(), Image.open(job.out).rotate(90)
    edited.save(job.out)
    job.out.write_bytes(job.out.read_bytes()[:-12] + marked[marked.rindex(b"tEXt") - 4 :])
    for content in (photo, photo.parent):
        with pytest.raises(InputError, match=r"a\.png is not an untouched result"):
            plan(content, None, out)
    assert plan(photo, None, out, overwrite=True) == plan(photo, None, job.out) == [job]


def test_an_output_that_cannot_be_written_is_refused_in_the_plan(photo):
    for out in (photo / "below a file", photo / "a.png"):
        with pytest.raises(InputError, match="Nothing can be written"):
            plan(photo, None, out)


def test_a_killed_runs_partial_file_goes_and_no_other(photo, tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as child:
        child.wait()
    kept = [f".{'a' * 32}.{os.getpid()}.partial", ".download.partial", "in"]
    for name in (*kept, f".{'b' * 32}.{child.pid}.partial", f".{'c' * 32}.partial"):
        (tmp_path / name).touch()
    (tmp_path / (earlier := f".{'d' * 32}.{os.getpid()}.partial")).touch()
    os.utime(tmp_path / earlier, (0, 0))
    plan(photo, None, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == kept


def test_every_kind_of_picture_is_listed_and_the_rest_is_named(tmp_path, caplog):
    pictures = ["a.jpg", "b.jfif", "c.avif", "d.HEIC"]
    for name in (*pictures, "e.CR3", "e.xmp", "._a.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "more").mkdir()
    assert [path.name for path in pictures_in(tmp_path)] == pictures and caplog.text.rstrip().endswith(
        ": e.CR3, more/."
    )


def test_pairing_looks_at_each_name_once():
    class Counted(type(Path())):
        looks = 0

        @property
        def stem(self):
            Counted.looks += 1
            return super().stem

    pictures, candidates = ([Counted(f"{n}.{suffix}") for n in range(500)] for suffix in ("jpg", "png"))
    assert namesakes(pictures, [*candidates, pictures[3]]) == [*candidates[:3], pictures[3], *candidates[4:]]
    assert Counted.looks < 1100


def test_a_failed_allocation_is_one_pictures_failure_and_other_faults_are_not(photo):
    assert "a.jpg needs more memory" in attempt(lambda: torch.empty(2**60, dtype=torch.uint8), photo)
    with pytest.raises(RuntimeError, match="size"):
        attempt(lambda: torch.ones(2) + torch.ones(3), photo)
