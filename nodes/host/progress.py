"""Progress bars and previews. ComfyUI also checks for Cancel at each update."""

from typing import Any

from ...dgpst.diffusion.ddim import OnStep
from ...dgpst.settings import Progress
from .drift import optional


def progress_bar(total: int) -> Progress:
    with optional("the nodes show no progress"):
        from comfy.utils import ProgressBar

        return ProgressBar(total).update_absolute
    return lambda done, total: None


def step_previews(model: Any, steps: int) -> OnStep:
    with optional("DDIM Inverse shows no previews"):
        from latent_preview import prepare_callback

        report = prepare_callback(model, steps)
        return lambda step, clean: report(step, clean, clean, steps)
    progress = progress_bar(steps)
    return lambda step, clean: progress(step + 1, steps)
