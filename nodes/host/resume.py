"""What a sampler must do with an inverted latent, and the refusal when it would do something else."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...dgpst.errors import InputError

RESUME = "Use SamplerCustom with add_noise off and DDIM Inverse's sigmas."
_REMEDY = "use SamplerCustom with add_noise off, the euler sampler and DDIM Inverse's sigmas."
_ADDS_NOISE = f"The latent from DDIM Inverse is already noisy, and this sampler would add noise again; {_REMEDY}"
_STOCHASTIC = ("ancestral", "sde", "lcm", "ddpm", "seeds", "sa_solver")
_MARK = "dgpst_resume"
SIGMA_LEEWAY = 1.25


def sampler_name(sampler: Any) -> str:
    return getattr(getattr(sampler, "sampler_function", None), "__name__", "").removeprefix("sample_")


@dataclass(frozen=True)
class Resume:
    """Kept on the noisy tensor itself: a key of the LATENT would pass through a sampler and outlive the noise."""

    sigma: float
    clean: Tensor
    noise_mask: Tensor | None

    @staticmethod
    def of(samples: Tensor) -> "Resume | None":
        return getattr(samples, _MARK, None)

    def mark(self, samples: Tensor) -> Tensor:
        setattr(samples, _MARK, self)
        return samples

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

    def masked(
        self, model: Any, noise: Tensor, noisy: Tensor, sigmas: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The sampler's noise, latent and mask. Outside a mask it keeps its latent, so that must be the clean one."""
        if mask is None and self.noise_mask is not None:
            from comfy.sampler_helpers import prepare_mask

            mask = prepare_mask(self.noise_mask, noisy.shape, model.load_device).float()
        if mask is None:
            return noise, noisy, None
        clean, to_model = self.clean.to(noisy).expand_as(noisy), model.model.process_latent_in
        return (to_model(noisy.float()) - to_model(clean.float())) / float(sigmas[0]), clean, mask


def check_samplers(hidden: Any) -> None:
    """Refuse before any work if, in the queued graph, this node's latent goes to a sampler that adds noise."""
    for node in (getattr(hidden, "prompt", None) or {}).values():
        inputs = node.get("inputs", {})
        adds_noise = node.get("class_type") == "KSampler" or inputs.get("add_noise") in (True, "enable")
        if adds_noise and inputs.get("latent_image") == [hidden.unique_id, 0]:
            raise InputError(_ADDS_NOISE)
