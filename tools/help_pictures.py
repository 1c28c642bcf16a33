"""Makes the pictures of the README, the help pages and the instant templates, on the real DINOv2."""

from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from dgpst import Amounts, InstantEngine, Look, read_picture
from dgpst.diffusion.warp import Side, warp
from dgpst.files.video import Video
from dgpst.imaging.finish import finish
from dgpst.imaging.images import resize, scaled, size_of, to_working_size
from dgpst.instant.policy import TAKES
from dgpst.regions.close_up import CloseUp

ROOT = Path(__file__).parent.parent
SIDE, GAP, CAPTION = 256, 6, 40
PANEL, THUMBNAIL, INSET = 300, 480, 125
SKETCH = ROOT / "pictures/dgpst_grace_hopper_sketch.jpg"
MEDIUM, WASH = Amounts(medium=1), Amounts(light=0)


def drawn(picture: Tensor) -> Image.Image:
    return Image.fromarray((picture[0].expand(3, -1, -1).movedim(0, -1) * 255).round().byte().numpy())


def captioned(panel: Image.Image, caption: str, size: int) -> Image.Image:
    place = size // 2, panel.height - size // 2
    ImageDraw.Draw(panel).text(
        place, caption, "white", anchor="ls", font_size=size, stroke_width=2, stroke_fill="black"
    )
    return panel


def front_page(engine: InstantEngine, astronaut: Tensor, hopper: Tensor, tanguy: Tensor) -> None:
    """Each picture is styled whole, and its head is shown."""
    grey = read_picture(ROOT / "pictures/dgpst_grace_hopper_grey.jpg").pixels
    of_astronaut, of_hopper, of_tanguy = (0.15, 0.73), (0.12, 0.9), (0.15, 0.85)
    panels = [
        ("Content", astronaut, of_astronaut),
        ("Reference", hopper, of_hopper),
        ("Result", engine.transfer(astronaut, hopper), of_astronaut),
        ("Reference", tanguy, of_tanguy),
        ("Result", engine.transfer(astronaut, tanguy), of_astronaut),
        ("Content", hopper, of_hopper),
        ("Reference", astronaut, of_astronaut),
        ("Result", engine.transfer(hopper, astronaut), of_hopper),
        ("Grey content", grey, of_hopper),
        ("Colourised", engine.transfer(grey, astronaut, WASH), of_hopper),
    ]
    face = (0.24, 0.64)
    panels += [("Content", astronaut, face), ("Reference", hopper, of_hopper)]
    panels += [(f"take: {take}", engine.transfer(astronaut, hopper, take=take), face) for take in TAKES]
    sketch = read_picture(SKETCH).pixels
    panels += [("Reference", tanguy, of_tanguy)]
    panels += [("medium: 1", engine.transfer(x, tanguy, MEDIUM), (0, 1)) for x in (hopper, astronaut)]
    panels += [("Drawing", sketch, of_hopper), ("light: 0", engine.transfer(sketch, astronaut, WASH), of_hopper)]
    sheet = Image.new("RGB", (5 * PANEL, 4 * PANEL))
    for index, (caption, picture, columns) in enumerate(panels):
        left, right = (share * picture.shape[3] for share in columns)
        panel = drawn(picture).resize((PANEL, PANEL), Image.Resampling.LANCZOS, (left, 0, right, right - left))
        sheet.paste(captioned(panel, caption, 17), (index % 5 * PANEL, index // 5 * PANEL))
    sheet.save(ROOT / "docs/results.jpg", quality=88)


def thumbnails(engine: InstantEngine, astronaut: Tensor, hopper: Tensor, tanguy: Tensor) -> None:
    """Each shows its template's result, with the pair inset."""
    first, second = engine.transfer(astronaut, hopper), engine.transfer(astronaut, tanguy)
    hair = engine.transfer(astronaut, hopper, only="hair")
    sketch = read_picture(SKETCH).pixels
    shown = {
        "instant": (astronaut, hopper, first),
        "instant_blend": (astronaut, tanguy, first.lerp(second, 0.5)),
        "instant_regions": (astronaut, hopper, engine.transfer(hair, tanguy, Amounts(0.8), only="lips")),
        "instant_shoot": (hopper, tanguy, engine.transfer(hopper, tanguy, take="grade")),
        "instant_medium": (hopper, tanguy, engine.transfer(hopper, tanguy, MEDIUM)),
        "instant_drawing": (sketch, astronaut, engine.transfer(sketch, astronaut, WASH)),
        "instant_look": (
            hopper,
            tanguy,
            engine.transfer(hopper, Look.of(astronaut) + Look.of(tanguy, parts="background,clothes")),
        ),
        "instant_sweep": (astronaut, hopper, engine.transfer(astronaut, hopper, Amounts(0.5))),
    }

    def head(picture: Tensor, side: int, caption: str) -> Image.Image:
        width = picture.shape[3]
        square = drawn(picture).resize(
            (side, side), Image.Resampling.LANCZOS, (0.12 * width, 0, 0.8 * width, 0.68 * width)
        )
        return captioned(square, caption, 14)

    for name, (content, reference, result) in shown.items():
        sheet, left = head(result, THUMBNAIL, "Result"), THUMBNAIL - INSET
        sheet.paste(head(content, INSET, "Content"), (left, left - INSET))
        sheet.paste(head(reference, INSET, "Reference"), (left, left))
        if name == "instant":
            ImageDraw.Draw(sheet).rectangle((0, 372, 250, 440), "#0b8ce9")
            ImageDraw.Draw(sheet).text((125, 406), "Start here", "white", anchor="mm", font_size=42)
        sheet.save(ROOT / f"workflows/{name}.jpg", quality=85)


def strip(name: str, panels: dict[str, Tensor]) -> None:
    """The captions are large, because the side panel shows the strip at under half its size."""
    sheet = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE + CAPTION), "#222")
    for index, (caption, picture) in enumerate(panels.items()):
        left, (height, width) = index * (SIDE + GAP), size_of(picture)
        sheet.paste(drawn(picture), (left + (SIDE - width) // 2, (SIDE - height) // 2))
        ImageDraw.Draw(sheet).text((left + SIDE / 2, SIDE + CAPTION / 2), caption, "white", anchor="mm", font_size=26)
    sheet.save(ROOT / f"web/docs/pictures/{name}.jpg", quality=88)


def fitted(picture: Tensor) -> Tensor:
    return resize(picture, scaled(size_of(picture), SIDE / max(size_of(picture))))


@torch.inference_mode()
def main() -> None:
    names = "astronaut.png", "grace_hopper.jpg", "pere_tanguy.webp"
    astronaut, hopper, tanguy = (read_picture(ROOT / f"pictures/dgpst_{name}").pixels for name in names)
    engine = InstantEngine.load(device="cpu")
    front_page(engine, astronaut, hopper, tanguy)
    thumbnails(engine, astronaut, hopper, tanguy)
    styled, pair = engine.transfer(astronaut, hopper), {"Before": fitted(astronaut), "Reference": fitted(hopper)}
    strip("instant", pair | {"After": fitted(styled)})

    down, across = (
        torch.arange(float(side)) - centre for side, centre in zip(size_of(astronaut), (110, 225), strict=True)
    )
    selection = ((115 - torch.hypot(down[:, None], across)) / 8).clamp(0, 1)[None, None]
    selected = engine.transfer(astronaut, hopper, content_mask=selection)
    strip("portrait", {"Before": fitted(astronaut), "Selection": fitted(selection), "After": fitted(selected)})

    ours, theirs = (Side(picture, engine.finder.dino.last_layer(picture)) for picture in (astronaut, hopper))
    strip("warp", pair | {"Warped": fitted(warp(ours, theirs).image)})

    head = (..., slice(0, SIDE), slice(100, 100 + SIDE))
    hair, found = engine.mask(astronaut, "hair"), engine.preview(astronaut)
    strip("regions", {"Portrait": astronaut[head], "preview": found[head], "hair": hair[head]})

    small = resize(styled, (128, 128))
    enlarged, finished = resize(small, size_of(astronaut)), finish(astronaut, small)
    strip("finish", {"Original": astronaut[head], "Styled, 1/4 size": enlarged[head], "Finished": finished[head]})

    close_up = CloseUp.of(astronaut, lambda _: engine.analyse(astronaut))
    crop = close_up.cut(astronaut)
    whole = close_up.finish(astronaut, engine.transfer(crop, hopper))
    strip("close_up", {"Portrait": fitted(astronaut), "Close-up": fitted(crop), "Finished": fitted(whole)})

    working, scale = to_working_size(tanguy, 256), SIDE / max(size_of(tanguy))
    sizes = {"{1} x {0}".format(*size_of(x)): resize(x, scaled(size_of(x), scale)) for x in (tanguy, working)}
    strip("working_size", sizes)

    video = Video(ROOT / "pictures/dgpst_astronaut_pan.mp4")
    strip("video_frame", {f"seconds: {time}": fitted(video.frame_at(time)) for time in (0, 0.5, 0.9)})


if __name__ == "__main__":
    main()
