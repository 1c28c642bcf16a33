"""Every default that the nodes, the command and the Python API share."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal

from .errors import InputError

Handover = Literal["authors", "exact"]
LatentMethod = Literal["adain_wavelet", "adain", "content", "reference"]
Framing = Literal["whole", "centre_crop"]
Precision = Literal["auto", "fp32"]
Progress = Callable[[int, int], None]
"""Told how many steps are done, and of how many."""

DINOV2 = "facebook/dinov2-small"
SIZE = 512
"""Short side of the working picture; 0 keeps each picture's own."""


@dataclass(frozen=True)
class Settings:
    """The diffusion method's settings, at the values that the authors released."""

    size: int = SIZE
    prompt: str = "a photo of a portrait"
    temperature: float = 0.01
    control_strength: float = 0.9
    style_strength: float = 1.0
    gamma: float = 1.0
    inversion_steps: int = 10
    sampling_steps: int = 30
    latent_method: LatentMethod = "adain_wavelet"
    wavelet: str = "haar"
    levels: int = 1
    framing: Framing = "whole"
    unwarped_style: bool = False
    """Show the style adapter the reference as it is, which the authors advise across domains."""


DEFAULTS = Settings()


@dataclass(frozen=True)
class Amounts:
    """How much of a look is carried onto the original's pixels, each from 0 to 1."""

    strength: float = 1.0
    colour: float = 1.0
    light: float = 1.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 <= value <= 1:
                raise InputError(f"The {name} is {value}; it must be from 0 to 1.")

    @property
    def none(self) -> bool:
        return self.strength == 0 or self.colour == self.light == 0


@dataclass(frozen=True)
class Fit:
    """How the finish reads a styled picture."""

    radius: int = 4
    """Of the window that each colour map is fitted in, in pixels of the styled picture."""
    edge: float = 0.05
    """Contrast below this counts as texture, which the map does not follow."""
    detail: float = 1.0
    """How much of the original's texture stays."""


FULL = Amounts()
FIT = Fit()
AUTHORS_FILTER = Fit(radius=8, edge=0.02, detail=0.0)
