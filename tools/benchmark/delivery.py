"""Times looks, LUTs, a shoot and a video through the Python API, the nodes and the command."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import inputs
import torch
from features import load_nodes
from meter import dgpst, seconds
from table import header, row
from torch import Tensor

from dgpst import InstantEngine, Look, read_picture, style_folder, style_video, write_cube
from dgpst.files.folders import pictures_in
from dgpst.files.video import Video


@torch.inference_mode()
def run(content: Tensor, pixels: Tensor, videos: list[Path], base: Path) -> None:
    shoot = inputs.shoot(base / "input/shoot", content, inputs.SMALL, 8)
    reference = inputs.written(base / "reference.png", pixels, inputs.SMALL)
    (base / "temp").mkdir()
    node, engine, pixels = load_nodes(base), InstantEngine.load(), read_picture(reference).pixels
    lent, pictures, look = pixels.movedim(1, -1), pictures_in(shoot), base / "a.look"
    before = read_picture(pictures[0]).pixels
    after = engine.transfer(before, pixels)
    node("InstantTransfer", content=before.movedim(1, -1), reference=lent)

    def timed(name: str, count: int, *ways: Callable[[], object]) -> None:
        row(name, *(f"{seconds(way) / count:.2f}" for way in ways), *[""] * (3 - len(ways)))

    header("seconds", "API", "node", "command, with its start")
    timed(
        "Saving a look",
        1,
        lambda: Look.of(pixels).save(look),
        lambda: node("SaveLook", look=node("MakeLook", reference=lent)[0]),
        lambda: dgpst("look", reference, "-o", look),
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
            lambda: dgpst("transfer", shoot, look, "-o", base / "command", "--format=same"),
        )
    loaded = import_module("comfy_api.latest").InputImpl.VideoFromFile
    for path in videos:
        count = sum(1 for _ in Video(path).frames())
        timed(
            f"Each of {count} frames of {path.name}",
            count,
            lambda path=path: style_video(engine, path, look, base / "api.mp4"),
            lambda path=path: node("InstantVideo", video=loaded(str(path)), reference=lent),
            lambda path=path: dgpst("transfer", path, look, "-o", base / "command.mp4"),
        )
