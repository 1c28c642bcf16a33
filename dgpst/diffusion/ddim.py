"""DDIM inversion and sampling in sigma form: x = clean + sigma * noise, where DDIM is an Euler step."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ..errors import InputError, finite
from ..settings import Handover, Preset
from .trend import Trend

Denoiser = Callable[[Tensor, float], Tensor]
"""(x, sigma) to the predicted clean latent."""
OnStep = Callable[[int, Tensor], None]
"""Told each finished step's index and its prediction of the clean latent."""

FEATURE_TIMESTEP = 1
AVERAGE_BELOW_TIMESTEP = 250
EXACT_TOLERANCE = 1e-3
EXACT_MAX_PASSES = 8
FAST_CALLS = 12
"""The most network calls that the fast preset makes in sampling."""


def timesteps(steps: int, total: int = 1000) -> list[int]:
    """Rising timesteps as the authors take them: 0, then diffusers' leading spacing less its top entry."""
    if not 2 <= steps <= total // 2:
        raise InputError(f"DDIM takes 2 to {total // 2} steps, not {steps}.")
    return [0, *(1 + index * (total // steps) for index in range(steps - 1))]


def scale(sigma: float) -> float:
    """x over diffusers' unit-variance latent z at this noise level."""
    return (1 + sigma**2) ** 0.5


@dataclass(frozen=True)
class Schedule:
    """The noise levels that inversion climbs and that sampling then descends."""

    up: list[float]
    down: list[float]
    handover: Handover
    average_below: float

    @classmethod
    def build(cls, table: Tensor, inversion_steps: int, sampling_steps: int, handover: Handover) -> "Schedule":
        """`table` holds the model's sigma for each training timestep."""
        down = table[timesteps(sampling_steps, len(table))].flip(0).tolist()
        up = down[::-1] if handover == "exact" else table[timesteps(inversion_steps, len(table))].tolist()
        return cls(up, down, handover, float(table[AVERAGE_BELOW_TIMESTEP]))


def invert(
    denoise: Denoiser, clean: Tensor, schedule: Schedule, on_step: OnStep | None = None, preset: Preset = "faithful"
) -> Tensor:
    """The noisy latent at `schedule.down[0]` that stands for `clean`. The exact hand-over has no fast form."""
    on_step = on_step or _ignore
    if schedule.handover == "exact":
        return finite(_invert_exactly(denoise, clean, schedule, on_step), "Inversion")
    run = _invert_fast if preset == "fast" else _invert_as_released
    x = run(denoise, clean * scale(schedule.up[0]), schedule, on_step)
    return finite(x, "Inversion") * (scale(schedule.down[0]) / scale(schedule.up[-1]))


def sample(
    denoise: Denoiser, x: Tensor, sigmas: list[float], on_step: OnStep | None = None, preset: Preset = "faithful"
) -> Tensor:
    """DDIM with eta 0. The result is x at the last sigma, as from ComfyUI's Euler sampler."""
    on_step = on_step or _ignore
    if preset == "fast" and len(sigmas) - 1 > FAST_CALLS:
        return _sample_fast(denoise, x, sigmas, on_step)
    for index, (sigma, lower) in enumerate(pairwise(sigmas)):
        prediction = denoise(x, sigma)
        x = x + (lower - sigma) / sigma * (x - prediction)
        on_step(index, prediction)
    return x


def _ignore(index: int, prediction: Tensor) -> None:
    pass


def _noise(denoise: Denoiser, x: Tensor, sigma: float) -> Tensor:
    return (x - denoise(x, sigma)) / sigma


def _sample_fast(denoise: Denoiser, x: Tensor, sigmas: list[float], on_step: OnStep) -> Tensor:
    """Every step is taken, most of them on the trend. Each call then corrects the steps since the one before."""
    steps = len(sigmas) - 1
    calls = [round((steps - 1) * n / (FAST_CALLS - 1)) for n in range(FAST_CALLS)]
    trend, since, settled = Trend(), 0, x
    for here, until in pairwise([*calls, steps]):
        prediction = denoise(x, sigmas[here])
        trend = trend.adding(x, sigmas[here], prediction).latest(3)
        since, settled = here, sample(trend, settled, sigmas[since : here + 1])
        x = sample(trend.latest(2), settled, sigmas[here : until + 1])
        for index in range(here, until):
            on_step(index, prediction)
    return x


def _invert_as_released(denoise: Denoiser, x: Tensor, schedule: Schedule, on_step: OnStep) -> Tensor:
    """Two passes a step. The authors carry z, not x, from one noise level to another: hence each rescale."""
    for index, (sigma, higher) in enumerate(pairwise(schedule.up)):
        first = _noise(denoise, x * (scale(higher) / scale(sigma)), higher)
        second = _noise(denoise, x + (higher - sigma) * first, higher)
        noise = (first + second) / 2 if higher < schedule.average_below else second
        x = x + (higher - sigma) * noise
        on_step(index, x - higher * noise)
    return x


def _invert_fast(denoise: Denoiser, x: Tensor, schedule: Schedule, on_step: OnStep) -> Tensor:
    """The trend stands in for each first pass, and for the whole of the tiny step to timestep 1."""
    trend = Trend()
    for index, (sigma, higher) in enumerate(pairwise(schedule.up)):
        guess = x + (higher - sigma) * _noise(trend, x * (scale(higher) / scale(sigma)), higher)
        prediction = (denoise if index else trend)(guess, higher)
        trend = trend.adding(guess, higher, prediction).latest(1)
        x = x + (higher - sigma) / higher * (guess - prediction)
        on_step(index, prediction)
    return x


def _invert_exactly(denoise: Denoiser, clean: Tensor, schedule: Schedule, on_step: OnStep) -> Tensor:
    """Solve each sampling step for its starting point, by fixed-point iteration on the noise."""
    x, noise = clean, torch.zeros_like(clean)
    for index, (sigma, higher) in enumerate(pairwise(schedule.up)):
        # Each item stops on its own, so that it does not depend on the rest of its batch.
        settled = torch.zeros(len(x), 1, 1, 1, dtype=torch.bool, device=x.device)
        for _ in range(EXACT_MAX_PASSES):
            better = torch.where(settled, noise, _noise(denoise, x + (higher - sigma) * noise, higher))
            moved = (higher - sigma) * (better - noise).square().mean((1, 2, 3), keepdim=True).sqrt()
            noise, settled = better, moved < EXACT_TOLERANCE * scale(higher)
            if settled.all():
                break
        x = x + (higher - sigma) * noise
        on_step(index, x - higher * noise)
    return x
