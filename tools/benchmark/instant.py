"""Times the instant engine through the Python API, beside one plain pass of DINOv2."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from inputs import LARGE, SMALL, fresh, shoot
from meter import in_turn, seconds
from pace import unit_of_work
from peers import transfer_color
from table import header, row
from torch import Tensor

from dgpst import InstantEngine, read_picture, style_folder
from dgpst.files.video import Video
from dgpst.instant.transfer import Transfer

ROUNDS, PICTURES = 5, 6


@torch.inference_mode()
def run(content: Tensor, reference: Tensor, videos: list[Path], folder: Path) -> None:
    unit, finder, reference = unit_of_work(), InstantEngine.load().finder, fresh(reference, SMALL)

    def anew(image: Tensor, **options: Any) -> Callable[[], object]:
        return lambda: InstantEngine(finder).transfer(image, reference, **options)

    def timed(name: str, work: Callable[[], object], count: int = 1, rounds: int = ROUNDS) -> None:
        one, took = in_turn(unit, work, rounds=rounds)
        row(name, f"{took / count:.3g}", f"{one:.3g}", f"{took / count / one:.2f}")

    ready, large = Transfer(InstantEngine(finder), reference).analysed(), fresh(content, LARGE)

    def with_known_look(frames: Tensor) -> None:
        ready.engine = InstantEngine(finder)
        ready.styled(frames, steady=True)

    ready.styled(content)
    header("warm", "seconds", "a unit", "units")
    timed("512 px pair", anew(fresh(content, SMALL)))
    timed("512 px, the reference repeated", partial(with_known_look, fresh(content, SMALL)))
    timed("6 MP content", anew(fresh(content, (3000, 2000))))
    timed("24 MP content", anew(large))
    for name, peer in transfer_color("mkl_lab").items():
        timed(f"24 MP, {name}", partial(peer, large, reference), rounds=3)
    for path in videos:
        frames = torch.cat([read(None) for read in Video(path).frames()])
        timed(f"Each frame of {path.name}", partial(with_known_look, frames), len(frames), rounds=3)

    pictures = sorted(shoot(folder, content, LARGE, PICTURES).iterdir())

    def work_alone() -> float:
        engine = InstantEngine(finder)
        return sum(seconds(partial(engine.transfer, read_picture(path), reference)) for path in pictures)

    def with_files() -> float:
        with tempfile.TemporaryDirectory() as out:
            return seconds(lambda: style_folder(InstantEngine(finder), folder, reference, out, format="same"))

    header(f"{PICTURES} JPEGs of 24 MP", "the work alone", "as a shoot", "ratio")
    for number in range(3):
        alone, whole = work_alone(), with_files()
        row(number + 1, f"{alone:.3g}", f"{whole:.3g}", f"{whole / alone:.2f}")
