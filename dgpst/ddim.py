"""DDIM inversion and sampling in sigma form: x = clean + sigma * noise, where DDIM is an Euler step."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from .errors import InputError
from .settings import Handover

Denoiser = Callable[[Tensor, float], Tensor]
"""(x, sigma) to the predicted clean latent."""
OnStep = Callable[[int, Tensor], None]
"""Told each finished step's index and its prediction of the clean latent."""

FEATURE_TIMESTEP = 1
AVERAGE_BELOW_TIMESTEP = 250
EXACT_TOLERANCE = 1e-3
EXACT_MAX_PASSES = 8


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


def invert(denoise: Denoiser, clean: Tensor, schedule: Schedule, on_step: OnStep | None = None) -> Tensor:
    """The noisy latent at `schedule.down[0]` that stands for `clean`."""
    run = _invert_exactly if schedule.handover == "exact" else _invert_as_released
    return run(denoise, clean, schedule, on_step or (lambda index, prediction: None))


def sample(denoise: Denoiser, x: Tensor, sigmas: list[float], on_step: OnStep | None = None) -> Tensor:
    """DDIM with eta 0. The result is x at the last sigma, as from ComfyUI's Euler sampler."""
    for index, (sigma, lower) in enumerate(pairwise(sigmas)):
        prediction = denoise(x, sigma)
        x = x + (lower - sigma) / sigma * (x - prediction)
        if on_step:
            on_step(index, prediction)
    return x


def _noise(denoise: Denoiser, x: Tensor, sigma: float) -> Tensor:
    return (x - denoise(x, sigma)) / sigma


def _invert_as_released(denoise: Denoiser, clean: Tensor, schedule: Schedule, on_step: OnStep) -> Tensor:
    """Two passes a step. The authors carry z, not x, from one noise level to another: hence each rescale."""
    x = clean * scale(schedule.up[0])
    for index, (sigma, higher) in enumerate(pairwise(schedule.up)):
        first = _noise(denoise, x * (scale(higher) / scale(sigma)), higher)
        second = _noise(denoise, x + (higher - sigma) * first, higher)
        noise = (first + second) / 2 if higher < schedule.average_below else second
        x = x + (higher - sigma) * noise
        on_step(index, x - higher * noise)
    return x * (scale(schedule.down[0]) / scale(schedule.up[-1]))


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
