"""What a sampler must do with an inverted latent, and the refusal when it would do something else."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...dgpst.errors import InputError
from ...dgpst.imaging.images import resample, size_of

RESUME = "Use SamplerCustom with add_noise off and DDIM Inverse's sigmas."
_REMEDY = "use SamplerCustom with add_noise off, the euler sampler and DDIM Inverse's sigmas."
_ADDS_NOISE = f"The latent from DDIM Inverse is already noisy, and this sampler would add noise again; {_REMEDY}"
_STOCHASTIC = ("ancestral", "sde", "lcm", "ddpm", "seeds", "sa_solver")
_MARK = "dgpst_resume"
SIGMA_LEEWAY = 1.25
SAME_NOISE = 0.5
"""The least cosine between two latents whose noise lies in the same place."""


def sampler_name(sampler: Any) -> str:
    return getattr(getattr(sampler, "sampler_function", None), "__name__", "").removeprefix("sample_")


@dataclass(frozen=True)
class Resume:
    """Kept on the noisy tensor itself: a key of the LATENT would pass through a sampler and outlive the noise."""

    sigma: float
    clean: Tensor
    noisy: Tensor
    """As our node gave it, before any latent node."""
    noise_mask: Tensor | None

    @staticmethod
    def of(samples: Tensor | None) -> "Resume | None":
        return getattr(samples, _MARK, None)

    def mark(self, samples: Tensor) -> Tensor:
        """The same values. Others hold `samples` too, so a view of it takes the mark."""
        marked = samples.view_as(samples)
        setattr(marked, _MARK, self)
        return marked

    def following(self, given: Tensor, made: Tensor, noise_mask: Tensor | None) -> Tensor:
        """Mark a latent that one of our nodes `made` from the `given` one, which may have had a mask set on it."""
        rows = self._rows(given)
        if rows is None:
            return replace(self, noise_mask=self.noise_mask if noise_mask is None else noise_mask).mark(made)
        if noise_mask is None and self.noise_mask is not None:
            noise_mask = _picked(self.noise_mask, rows)
        return Resume(self.sigma, _picked(self.clean, rows), made, noise_mask).mark(made)

    def joined(self, other: "Resume") -> "Resume":
        """For a latent made from both, such as their batch. Unless they are of a kind, the first decides."""
        sides = self, other
        if len({(one.sigma, one.noisy.shape[1:], one.clean.shape[1:]) for one in sides}) > 1:
            return self
        whole = torch.ones(
            1, 1, *max(size_of(one.noisy if one.noise_mask is None else one.noise_mask) for one in sides)
        )
        masks = [whole if one.noise_mask is None else resample(one.noise_mask.cpu(), size_of(whole)) for one in sides]

        def both(*batches: Tensor) -> Tensor:
            pairs = zip(batches, sides, strict=True)
            return torch.cat([_picked(batch, torch.arange(len(one.noisy))).cpu() for batch, one in pairs])

        mask = None if self.noise_mask is None and other.noise_mask is None else both(*masks)
        return Resume(self.sigma, both(self.clean, other.clean), both(self.noisy, other.noisy), mask)

    def _rows(self, samples: Tensor) -> Tensor | None:
        """Which of our latents each of these is, after nodes that may pick or repeat them. None if one was moved."""
        if samples.shape[1:] != self.noisy.shape[1:]:
            return None
        found, ours = (F.normalize(x.flatten(1).float().cpu()) for x in (samples, self.noisy))
        likeness, rows = (found @ ours.T).max(1)
        if samples.shape == self.noisy.shape and torch.equal(found, ours):
            return torch.arange(len(samples))
        return rows if likeness.min() > SAME_NOISE else None

    def check(self, noise: Tensor, sampler: Any, sigmas: Tensor) -> None:
        if noise.any():
            raise InputError(_ADDS_NOISE)
        name = sampler_name(sampler)
        if any(word in name for word in _STOCHASTIC) and sampler.extra_options.get("eta") != 0:
            raise InputError(f"The {name} sampler adds noise at each step, which undoes the inversion; {_REMEDY}")
        if not 1 / SIGMA_LEEWAY < float(sigmas[0]) / self.sigma < SIGMA_LEEWAY:
            raise InputError(
                f"The latent from DDIM Inverse is at sigma {self.sigma:.2f}, "
                f"but the sampler starts at {float(sigmas[0]):.2f}; {_REMEDY}"
            )

    def check_noisy(self, noise: Tensor, latent: Tensor) -> None:
        """For a sampler that has the inversion's sigmas, but another latent."""
        if not noise.any() and float(latent.float().std()) < float(self.noisy.float().std()) / 2:
            raise InputError(
                "These sigmas expect DDIM Inverse's noisy latent, but the sampler's is clean; "
                "connect Latent Init or DDIM Inverse to latent_image, or switch add_noise on."
            )

    def masked(
        self, model: Any, noise: Tensor, noisy: Tensor, sigmas: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The sampler's noise, latent and mask. Outside a mask it keeps its latent, so that must be the clean one."""
        if mask is None and self.noise_mask is None:
            return noise, noisy, None
        if (rows := self._rows(noisy)) is None:
            raise InputError(
                "The latent was moved, resized or replaced after DDIM Inverse, so the picture outside its noise mask "
                "cannot be kept; put that latent node before DDIM Inverse, or leave out the mask."
            )
        if mask is None and self.noise_mask is not None:
            from comfy.sampler_helpers import prepare_mask

            mask = prepare_mask(_picked(self.noise_mask, rows), noisy.shape, model.load_device).float()
        clean, to_model = _picked(self.clean, rows).to(noisy), model.model.process_latent_in
        return (to_model(noisy.float()) - to_model(clean.float())) / float(sigmas[0]), clean, mask


def _picked(batch: Tensor, rows: Tensor) -> Tensor:
    return batch[(rows % len(batch)).to(batch.device)]
