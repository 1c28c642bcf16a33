"""The built-in parser: finds a portrait's regions and faces."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from ..imaging.images import Size, pixel_span, resample, resize, size_of
from ..imaging.tensors import summed
from ..models.dino import Dino
from ..settings import DINOV2, Precision
from .faces import Face, elected, with_features
from .head import FACE_PIXELS, FACE_WINDOW, HEAD_FILE, LOGITS, PIXELS_PER_CELL, VOTES, RegionHead, log_shares
from .landmarks import Landmarks
from .parts import FACE
from .seen import Seen
from .strays import with_hats_on_heads, without_bystanders

SMALL_FACE = 0.26
"""A face whose side is below this share of the picture's makes the grid of the regions finer."""
MOST_ZOOM = 2.5
TINY_FACE = 0.18
"""Below this share, DINOv2 also takes a second, closer look at it."""
MOST_CLOSER_LOOKS = 8
CROP_FACES = 3.0
"""The side of that closer look, in faces."""
CLOSER_CELLS = 26**2

Area = tuple[slice, slice]


class RegionFinder(nn.Module):
    """DINOv2 and the region head: every network of the instant engine."""

    def __init__(self, dino: Dino) -> None:
        super().__init__()
        self.dino = dino
        self.head = RegionHead()
        self.head.load_state_dict(load_file(HEAD_FILE))

    @classmethod
    def load(cls, device: torch.device, dinov2: str | Path = DINOV2, precision: Precision = "auto") -> "RegionFinder":
        return cls(Dino.load(dinov2, device, precision)).eval().requires_grad_(False)

    def forward(self, image: Tensor) -> Seen:
        """One picture."""
        image = image[:, :3].to(self.dino.device)
        features = self.dino(image)
        cells, logits, found = self._read(features, image)
        rows, columns = size_of(features)
        side = (rows * columns) ** 0.5
        zoom = min(MOST_ZOOM, max([1.0, *(SMALL_FACE * side / face.side for face in found[:1])]))
        cell = round(PIXELS_PER_CELL * zoom)
        logits, faces = resample(logits, (rows * cell, columns * cell)), []
        for number, face in enumerate(face.scaled(cell) for face in found):
            told, area = cells, (slice(0, rows * cell), slice(0, columns * cell))
            if face.side < TINY_FACE * side * cell and number < MOST_CLOSER_LOOKS:
                told, area, face = self._look_closer(image, face, logits)
            faces.append(self._read_face(image, face, logits, told, area))
        regions, finer = (shares.exp() for shares in log_shares(logits.contiguous()))
        faces = with_features(faces, regions)
        return Seen(features, with_hats_on_heads(without_bystanders(regions, faces), faces), finer, faces)

    def _read(self, features: Tensor, image: Tensor) -> tuple[Tensor, Tensor, list[Face]]:
        """What the cells are, the logits, and the faces in cells."""
        rows, columns = size_of(features)
        pixels = resize(image, (rows * PIXELS_PER_CELL, columns * PIXELS_PER_CELL))
        cells = self.head.cells(features)
        logits, _ = self.head.whole(pixels.contiguous(memory_format=torch.channels_last), cells)
        face = F.avg_pool2d(summed(log_shares(logits)[0].exp(), FACE), PIXELS_PER_CELL // 2)
        return cells, logits, elected(cells[:, LOGITS : LOGITS + VOTES], face)

    def _look_closer(self, image: Tensor, face: Face, logits: Tensor) -> tuple[Tensor, Area, Face]:
        """Mends the logits around a face. Gives the cells that it saw, their area, and the face as it is placed now."""
        area = _around(face, CROP_FACES, size_of(logits))
        crop = image[(..., *_same_area(area, size_of(logits), size_of(image)))]
        cells, closer, found = self._read(self.dino(crop, CLOSER_CELLS), crop)
        window = logits[(..., *area)]
        _blend(window, resample(closer, size_of(window)))
        placed = (one.scaled(size_of(window)[0] / size_of(cells)[0]) for one in found)
        moved = (Face(one.row + area[0].start, one.column + area[1].start, one.side) for one in placed)
        return cells, area, next((one for one in moved if math.dist(one[:2], face[:2]) < 0.5 * face.side), face)

    def _read_face(self, image: Tensor, face: Face, logits: Tensor, cells: Tensor, area: Area) -> Face:
        """Mends the logits of a face, and gives it its landmarks. The cells are those of `area`."""
        pixels = max(2, round(face.side * FACE_WINDOW))
        top, left = (round(at - pixels / 2) for at in face[:2])
        square = Face(top + pixels / 2, left + pixels / 2, pixels)
        among_cells = Face(square.row - area[0].start, square.column - area[1].start, pixels)
        read = self.head.face(
            square.window(image, size_of(logits), 1, FACE_PIXELS).contiguous(memory_format=torch.channels_last),
            among_cells.window(cells, size_of(logits[(..., *area)]), 1, FACE_PIXELS // PIXELS_PER_CELL),
        )
        window = logits[..., max(0, top) : max(0, top + pixels), max(0, left) : max(0, left + pixels)]
        _blend(window, resample(read.logits, (pixels, pixels)), max(0, -top), max(0, -left))
        landmarks = Landmarks(read.places[0].cpu(), read.confidence[0].sigmoid().cpu())
        return face._replace(landmarks=landmarks.moved(pixels / 2, torch.tensor(square[:2])))


def _around(face: Face, faces: float, size: Size) -> Area:
    reach = face.side * faces / 2
    down, across = (pixel_span(at - reach, at + reach, length) for at, length in zip(face[:2], size, strict=True))
    return down, across


def _same_area(area: Area, before: Size, after: Size) -> Area:
    down, across = (
        pixel_span(span.start * new / old, span.stop * new / old, new)
        for span, old, new in zip(area, before, after, strict=True)
    )
    return down, across


def _blend(window: Tensor, new: Tensor, top: int = 0, left: int = 0) -> None:
    """Into the window, which is the part of `new` from that corner on. It fades out towards the borders of `new`."""
    places = ((torch.arange(length, device=new.device) + 0.5) / length for length in size_of(new))
    down, across = ((torch.minimum(place, 1 - place) * 8).clamp(max=1) for place in places)
    part = (..., slice(top, top + size_of(window)[0]), slice(left, left + size_of(window)[1]))
    window.lerp_(new[part], (down[:, None] * across)[part])
