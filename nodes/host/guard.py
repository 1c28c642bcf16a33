"""The checks that can be made only as sampling starts, when model, latent and conditioning have met."""

from typing import Any

from torch import Tensor

from ...dgpst.errors import finite
from .compiled import restore_guards
from .controlnet import check_hint_counts
from .drift import required
from .resume import Resume

_KEY = "dgpst.guard"


def guarded(model: Any) -> Any:
    """A clone that makes the checks, once however many of our nodes it passes."""
    from comfy.patcher_extension import WrappersMP

    model = model.clone()
    if not model.get_wrappers(WrappersMP.OUTER_SAMPLE, _KEY):
        model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, _KEY, _guard)
    return model


@required()
def _guard(
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    mask: Tensor | None = None,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    guider = executor.class_obj
    check_hint_counts(guider.conds, len(latent))
    if resume := Resume.of(latent):
        resume.check(noise, sampler, sigmas)
        noise, latent, mask = resume.masked(guider.model_patcher, noise, latent, sigmas, mask)
    elif resume := Resume.of(sigmas):
        resume.check_noisy(noise, latent)
    restore_guards(guider)
    return finite(executor(noise, latent, sampler, sigmas, mask, *args, **kwargs), "The UNet")
