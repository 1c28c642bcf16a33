"""Times looks, LUTs, a shoot and a video through the Python API, the nodes and the command."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import torch
from features import load_nodes
from table import header, row

from dgpst import InstantEngine, Look, read_picture, style_folder, style_video, write_cube
from dgpst.files.folders import pictures_in
from dgpst.files.video import Video


def seconds(work: Callable[[], object], count: int = 1) -> str:
    start = time.perf_counter()
    work()
    return f"{(time.perf_counter() - start) / count:.2f}"


def command(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "dgpst", *map(str, words)], check=True, capture_output=True)


@torch.inference_mode()
def run(reference: Path, shoot: Path, videos: list[Path], base: Path) -> None:
    shutil.copytree(shoot, base / "input/shoot")
    (base / "temp").mkdir()
    node, engine, pixels = load_nodes(base), InstantEngine.load(), read_picture(reference).pixels
    lent, pictures, look = pixels.movedim(1, -1), pictures_in(shoot), base / "a.look"
    before = read_picture(pictures[0]).pixels
    after = engine.transfer(before, pixels)
    node("InstantTransfer", content=before.movedim(1, -1), reference=lent)

    def timed(name: str, count: int, *ways: Callable[[], object]) -> None:
        row(name, *(seconds(way, count) for way in ways), *[""] * (3 - len(ways)))

    header("seconds", "API", "node", "command, with its start")
    timed(
        "Saving a look",
        1,
        lambda: Look.of(pixels).save(look),
        lambda: node("SaveLook", look=node("MakeLook", reference=lent)[0]),
        lambda: command("look", reference, "-o", look),
    )
    timed(
        "A LUT",
        1,
        lambda: write_cube(base / "a.cube", before, after),
        lambda: node("SaveLUT", before=before.movedim(1, -1), after=after.movedim(1, -1)),
    )
    for name in (f"Each of {len(pictures)} pictures", "The same, up to date"):
        timed(
            name,
            len(pictures),
            lambda: style_folder(engine, shoot, look, base / "api", format="same"),
            lambda: node("InstantFolder", reference=lent, folder="shoot", format="same"),
            lambda: command("transfer", shoot, look, "-o", base / "command", "--format=same"),
        )
    loaded = import_module("comfy_api.latest").InputImpl.VideoFromFile
    for path in videos:
        count, (height, width) = sum(1 for _ in Video(path).frames()), Video(path).frame_at(0).shape[2:]
        timed(
            f"Each of {count} frames, {width}x{height}",
            count,
            lambda path=path: style_video(engine, path, look, base / "api.mp4"),
            lambda path=path: node("InstantVideo", video=loaded(str(path)), reference=lent),
            lambda path=path: command("transfer", path, look, "-o", base / "command.mp4"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("shoot", type=Path, help="a folder of pictures")
    parser.add_argument("videos", type=Path, nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        run(given.reference, given.shoot, given.videos, Path(base))


if __name__ == "__main__":
    main()
