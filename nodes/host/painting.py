"""Tells a painted selection from a cut-out's transparency.

ComfyUI's mask editor stores what is painted as the alpha of a new file, so Load Image gives both as the same MASK.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...dgpst.errors import InputError
from ...dgpst.files.given import as_image
from ...dgpst.imaging.images import alpha_of, hide, product, resample, size_of
from . import folders
from .sockets import from_image, from_selection
from .wiring import own_inputs, queued

_PAINTED, _BASE, _STROKES = "clipspace-painted-masked-", "clipspace-mask-", "clipspace-paint-"
BRUSH_OPACITY = 0.7
"""The editor's default. One stroke of it selects fully."""
_SAME_PICTURE = 0.04


def is_painted(path: Path) -> bool:
    return path.name.startswith("clipspace-")


def selection_of(painted: Tensor | None) -> Tensor | None:
    """From how much paint each pixel has, as B1HW."""
    if painted is None or not painted.any():
        return None
    return (painted / painted.max().clamp(max=BRUSH_OPACITY)).clamp(max=1)


def selected(
    hidden: Any, image: Tensor, socket: str, transparency: Tensor | None, mask: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """A node's picture and its selection, in the core's layout. `socket` is where `transparency` arrives.

    That is a selection if it was painted, or if it is on the mask's socket too.
    """
    inputs, selection = own_inputs(hidden), from_selection(mask)
    painted = _painted_file(hidden, inputs.get(socket)) is not None
    if is_same(transparency, mask):
        return from_image(image), selection_of(selection) if painted else _unless_blank(selection)
    if not painted or transparency is None:
        return from_image(image, transparency), selection
    picture = from_image(image)
    if _is_correction(hidden, inputs[socket]):
        return picture, selection
    return picture, product(selection, selection_of(from_selection(transparency)), size=size_of(picture))


def correction(hidden: Any, mask: Tensor | None) -> Tensor | None:
    """Portrait Regions' `mask`. From Load Portrait with nothing painted it is all white, and corrects nothing."""
    painted = _painted_file(hidden, own_inputs(hidden).get("mask")) is not None
    return selection_of(from_selection(mask)) if painted else from_selection(mask)


def is_same(first: Tensor | None, second: Tensor | None) -> bool:
    return first is not None and second is not None and torch.equal(first, second.to(first))


def mask_or_painting(hidden: Any, socket: str, mask: Tensor | None) -> Tensor | None:
    """For a node with no transparency socket: its mask, or the painting on that of the Working Size before it."""
    sizing = _source(hidden, own_inputs(hidden).get(socket))
    link = sizing.get("inputs", {}).get("transparency") if sizing.get("class_type") == "DGPST_WorkingSize" else None
    file = _painted_file(hidden, link)
    if file is None or _is_correction(hidden, link) or (mask is not None and link not in own_inputs(hidden).values()):
        return from_selection(mask)
    return split(as_image(file, "painting"))[1]


def split(painting: Tensor) -> tuple[Tensor, Tensor | None]:
    """A file from the editor as its picture and its selection."""
    alpha = alpha_of(painting)
    return painting[:, :3], selection_of(None if alpha is None else 1 - alpha)


def painted_over(original: Tensor, file: Path) -> tuple[Tensor, Tensor | None]:
    """The original, turned and drawn on as its preview was in the editor, and the selection."""
    shown, selection = split(as_image(file, "painting"))
    base, strokes = (file.with_name(file.name.replace(_PAINTED, layer)) for layer in (_BASE, _STROKES))
    layered = file.name.startswith(_PAINTED) and base.exists() and strokes.exists()
    original = _turned_like(original, as_image(base, "painting") if layered else shown, file)
    if layered and (ink := as_image(strokes, "painting"))[:, 3:].any():
        ink = resample(torch.cat([ink[:, :3] * ink[:, 3:], ink[:, 3:]], dim=1), size_of(original))
        original = original.clone()
        original[:, :3].mul_(1 - ink[:, 3:]).add_(ink[:, :3])
    return original, None if selection is None else resample(selection, size_of(original))


def flattened(picture: Tensor) -> Tensor:
    """As the editor is shown it: opaque, so that its alpha holds the selection alone."""
    return hide(picture)[:, :3]


def _turned_like(original: Tensor, shown: Tensor, file: Path) -> Tensor:
    ours, theirs = (resample(x, (32, 32)) for x in (flattened(original), shown[:, :3]))
    turns = [(quarters, mirrored) for mirrored in (False, True) for quarters in range(4)]

    def turned(image: Tensor, quarters: int, mirrored: bool) -> Tensor:
        image = image.flip(3) if mirrored else image
        return image.rot90(quarters, (2, 3)) if quarters else image

    # A picture that looks the same either way stays as it is.
    errors = [float((turned(ours, *turn) - theirs).abs().mean()) + 0.002 * any(turn) for turn in turns]
    if min(errors) > _SAME_PICTURE:
        raise InputError(f"The painting {file.name} was made on another picture; paint again, or empty that field.")
    return turned(original, *turns[errors.index(min(errors))])


def _unless_blank(selection: Tensor | None) -> Tensor | None:
    return selection if selection is not None and selection.any() else None


def _source(hidden: Any, link: Any) -> dict[str, Any]:
    return queued(hidden).get(link[0], {}) if isinstance(link, list) else {}


def _painted_file(hidden: Any, link: Any) -> Path | None:
    loader = _source(hidden, link)
    name = loader.get("inputs", {}).get("image") if loader.get("class_type", "").startswith("LoadImage") else None
    return folders.input_file(name) if isinstance(name, str) and is_painted(Path(name)) else None


def _is_correction(hidden: Any, link: Any) -> bool:
    regions = (node for node in queued(hidden).values() if node.get("class_type") == "DGPST_PortraitRegions")
    return any(node["inputs"].get("mask") == link for node in regions)
