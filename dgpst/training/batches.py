"""What each process trains on at each step.

Every random choice follows from the seed and the draw's number, so neither a restart nor the number of processes
changes it.
"""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..files.atomic import replacing
from ..files.dataset import Example
from ..files.reading import read_picture
from ..imaging.images import hide, resize, scaled, size_of
from ..memo import digest
from ..standalone.networks import Networks


@dataclass(frozen=True)
class Batch:
    """In stage 1 the contents come first, then as many references; only the contents get noise."""

    images: Tensor
    labels: Tensor | None
    seeds: list[int]


class Batches:
    def __init__(self, examples: list[Example], size: int, seed: int, paired: bool) -> None:
        self._examples, self._size, self._seed, self._sides = examples, size, seed, 1 + paired

    def take(self, draws: range) -> Batch:
        examples = [self._example(draw * self._sides + side) for side in range(self._sides) for draw in draws]
        images, labels = zip(*map(self._square, examples), strict=True)
        seeds = [int(np.random.SeedSequence([self._seed, 1, draw]).generate_state(1)[0]) for draw in draws]
        return Batch(torch.cat(images), torch.cat(labels) if self._sides == 2 else None, seeds)

    def _example(self, number: int) -> Example:
        epoch, place = divmod(number, len(self._examples))
        return self._examples[_order(self._seed, epoch, len(self._examples))[place]]

    def _square(self, example: Example) -> tuple[Tensor, Tensor | None]:
        """The centre of the picture and of its labels, at the training size."""
        image = hide(read_picture(example.picture).pixels)[:, :3]
        size = scaled(size_of(image), self._size / min(size_of(image)))
        centre = (..., *(slice((side - self._size) // 2, (side + self._size) // 2) for side in size))
        return resize(image, size)[centre], example.labels(size, size_of(image))[centre] if self._sides == 2 else None


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def draw_noise(latents: Tensor, seeds: list[int], timesteps: int) -> tuple[Tensor, Tensor]:
    """A timestep and a latent's worth of noise for each seed."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    steps = torch.cat([torch.randint(timesteps, (1,), generator=one) for one in generators])
    return steps, torch.stack([torch.randn(latents.shape[1:], generator=one) for one in generators]).to(latents)


class Latents:
    """Encodes pictures. With a folder, each is encoded once, for this run and later ones with the same VAE."""

    def __init__(self, networks: Networks, folder: Path | None) -> None:
        self._networks, self._folder = networks, folder
        weights = [digest(weight) for weight in networks.vae.encoder.parameters()] if folder else []
        self._vae = weights, networks.decoder_dtype, networks.vae.config.scaling_factor

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        return torch.cat([self._one(image) for image in images.split(1)])

    def _one(self, image: Tensor) -> Tensor:
        device = self._networks.device
        if self._folder is None:
            return self._networks.encode(image.to(device), "fast")
        file = self._folder / f"{hashlib.sha256(repr((self._vae, digest(image))).encode()).hexdigest()}.latent"
        # A file that is missing or damaged is made again.
        with suppress(OSError, SafetensorError, KeyError):
            latent = load_file(file)["latent"]
            if latent.isfinite().all():
                return latent.to(device)
        latent = self._networks.encode(image.to(device), "fast").contiguous()
        with replacing(file, SafetensorError) as partial:
            save_file({"latent": latent}, partial)
        return latent
