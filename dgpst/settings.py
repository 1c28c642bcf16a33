"""The settings that the nodes, the command and the Python API share, with their defaults."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from .errors import InputError

Handover = Literal["authors", "exact"]
LatentMethod = Literal["adain_wavelet", "adain", "content", "reference"]
Framing = Literal["whole", "centre_crop"]
Precision = Literal["auto", "fp32"]
Preset = Literal["faithful", "fast"]
Take = Literal["all", "grade", "makeup"]
Format = Literal["png", "jpg", "tif", "same"]
Progress = Callable[[int, int], None]
"""Told how many steps are done, and of how many."""

DINOV2 = "facebook/dinov2-small"
SAM2 = "facebook/sam2.1-hiera-tiny"
ALEXNET = "alexnet"
USUAL_NETWORKS = {
    "gram": "timm/vgg19.tv_in1k",
    "lpips": ALEXNET,
    "identity": "gaunernst/vit_tiny_patch8_112.arcface_ms1mv3",
}
"""The usual network behind each of the paper's figures."""
SIDE_MULTIPLE = 16
SIZE = 512
"""Short side of the working picture; 0 keeps each picture's own."""
FINEST = 2048
"""The longest short side that marks are laid at, and so that a look keeps of its references."""
MOST_EDGE_PIXELS = 1024
"""By which a mask can be feathered, grown or shrunk."""


RANGES: dict[str, tuple[float, float]] = {
    "temperature": (0.001, 1.0),
    "control_strength": (0.0, 10.0),
    "style_strength": (0.0, 5.0),
    "gamma": (0.0, 1.0),
    "inversion_steps": (2, 500),
    "sampling_steps": (2, 500),
    "levels": (1, 6),
}
"""Of the diffusion method's numbers. Whole bounds ask for a whole number."""


def check_number(name: str, value: object, least: float = 0.0, most: float = 1.0) -> None:
    kind, words = (Integral, "a whole number ") if isinstance(least, int) else (Real, "")
    if not isinstance(value, kind) or not least <= float(value) <= most:
        raise InputError(f"The {name} is {value!r}; it must be {words}from {least:g} to {most:g}.")


def check_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"The {name} is {value!r}; choose from {', '.join(get_args(choices))}.")


def check_size(short_side: int) -> None:
    if not isinstance(short_side, Integral) or short_side < 0 or 0 < short_side < SIDE_MULTIPLE:
        raise InputError(f"The size is {short_side}; use {SIDE_MULTIPLE} or more, or 0 to keep the picture's own.")


def check_kind(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"The {name} argument is {value!r}; give {kind.__name__}(...).")


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"The progress argument is {progress!r}; give a function that takes (done, total).")


def wavelet_names() -> list[str]:
    import pywt

    # dmey only approximates a wavelet: its bands do not add up to the signal.
    names = pywt.wavelist(kind="discrete")  # pyright: ignore[reportAttributeAccessIssue]
    return ["haar", *(name for name in names if name not in ("haar", "dmey"))]


def check_wavelet(wavelet: str) -> None:
    if wavelet != "haar" and wavelet not in wavelet_names():
        raise InputError(f"'{wavelet}' is not a discrete wavelet of PyWavelets; use one such as haar, db2 or sym4.")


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
    preset: Preset = "faithful"
    """`fast` takes the same steps with fewer network calls."""

    def __post_init__(self) -> None:
        for name, bounds in RANGES.items():
            check_number(name, getattr(self, name), *bounds)
        for name, choices in {"latent_method": LatentMethod, "framing": Framing, "preset": Preset}.items():
            check_choice(name, getattr(self, name), choices)
        check_kind("prompt", self.prompt, str)
        check_kind("unwarped_style", self.unwarped_style, bool)
        check_size(self.size)
        check_wavelet(self.wavelet)


DEFAULTS = Settings()
VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},
    "no-controlnet": {"control_strength": 0.0},
    "no-style-adapter": {"style_strength": 0.0},
    "init-adain": {"latent_method": "adain"},
    "init-content": {"latent_method": "content"},
    "init-reference": {"latent_method": "reference"},
    "fast": {"preset": "fast"},
}
"""The method, the paper's ablations and the fast preset, as changes to the settings."""
PAPER_STEPS = {1: 500_000, 2: 300_000}


@dataclass(frozen=True)
class Recipe:
    """How a stage is trained, at the paper's values."""

    stage: int
    size: int = SIZE
    steps: int | None = None
    lr: float = 1e-5
    batch: int = 1
    """For each process: pairs in stage 1, pictures in stage 2."""
    accumulate: int = 1
    mask_weight: float = 10.0
    cycle_weight: float = 1.0
    seed: int = 0
    save_every: int = 1000
    checkpointing: bool = True

    def __post_init__(self) -> None:
        if self.size < 64 or self.size % 16:
            raise InputError(f"The size is {self.size}; training takes a multiple of 16, from 64 up.")
        for name, value in asdict(self).items():
            least = 1 if name in ("batch", "accumulate", "save_every") else 0
            if value is not None and not least <= value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} is {value}; it must be {least} or more.")

    @property
    def total_steps(self) -> int:
        return PAPER_STEPS[self.stage] if self.steps is None else self.steps


@dataclass(frozen=True)
class Amounts:
    """How much of a look is carried onto the original's pixels, each from 0 to 1."""

    strength: float = 1.0
    colour: float = 1.0
    light: float = 1.0
    medium: float = 0.0
    """The reference's own marks, such as strokes or grain, in place of the original's texture."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_number(name, value)

    @property
    def none(self) -> bool:
        return self.strength == 0 or self.colour == self.light == self.medium == 0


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
FINISH_FIT = Fit()
"""For a sampler's picture, whose features drift a little."""
INSTANT_FIT = Fit(radius=2, edge=0.015)
"""For the instant engine's, and for a look that is continued beyond a close-up."""
AUTHORS_FILTER = Fit(radius=8, edge=0.02, detail=0.0)
