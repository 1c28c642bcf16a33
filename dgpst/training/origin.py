"""What a run was trained on, so that resuming it on anything else is refused. Files may move or be renamed."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..diffusion.checkpoint import Checkpoint
from ..errors import InputError
from ..files.dataset import Example
from ..memo import digest
from ..models.weights import WEIGHT_SUFFIXES

_BLOCKS, _BLOCK = 64, 4096
MOST_REMOVED = 0.05
"""Of the pictures. Damaged ones have to go."""


@dataclass(frozen=True)
class Origin:
    checkpoint: str
    clip_vision: str
    pictures: list[str]

    @classmethod
    def of(cls, checkpoint: str, clip_vision: Path, examples: Iterable[Example], stage: int) -> "Origin":
        """A picture is known by its name and size, and in stage 1 by its label map's too."""
        files = ((one.picture, one.label_map if stage == 1 else None) for one in examples)
        pictures = [" ".join(f"{file.name} {file.stat().st_size}" for file in pair if file) for pair in files]
        return cls(_model_print(checkpoint), _model_print(clip_vision), pictures)

    def check_continues(self, earlier: "Origin", run: Path) -> None:
        before, now = set(earlier.pictures), set(self.pictures)
        changes = {
            "--checkpoint": self.checkpoint != earlier.checkpoint,
            "--clip-vision": self.clip_vision != earlier.clip_vision,
            "--data": not now <= before or len(before - now) > max(1, MOST_REMOVED * len(before)),
        }
        for option in (option for option, changed in changes.items() if changed):
            raise InputError(
                f"The run in {run} began with another {option}; "
                "resume it as it began, or start a new folder from it with --weights."
            )


def untrained_print(weights: Checkpoint, stage: int) -> str:
    """Of the networks that a stage only passes on."""
    kept = (weights.style, weights.controlnet) if stage == 1 else (weights.semantic,)
    return _hash(repr(digest(network[name].float())).encode() for network in kept for name in sorted(network))


def _model_print(source: str | Path) -> str:
    """From blocks spread over each weight file, which is quick and tells any two trainings apart; or a hub name."""
    path = Path(source)
    if not path.exists():
        return str(source)
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.suffix.lower() in WEIGHT_SUFFIXES]
    return _hash(sorted(_hash(_blocks(file)).encode() for file in files))


def _blocks(path: Path) -> Iterable[bytes]:
    with path.open("rb") as file:
        for index in range(_BLOCKS):
            file.seek(path.stat().st_size * index // _BLOCKS)
            yield file.read(_BLOCK)


def _hash(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()
