"""Progress bars and previews. ComfyUI also checks for Cancel at each update."""

from collections.abc import Callable
from typing import Any

from PIL import Image
from torch import Tensor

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


class PictureProgress:
    """A bar that also shows a small copy of the last result."""

    def __init__(self) -> None:
        self._update: Callable[..., None] = lambda *_: None
        self._preview = None
        with optional("the nodes show no progress"):
            from comfy.utils import ProgressBar

            self._update = ProgressBar(1).update_absolute

    def show(self, small: Tensor) -> None:
        self._preview = _as_preview(small)

    def __call__(self, done: int, total: int) -> None:
        self._update(done, total, self._preview)


def _as_preview(small: Tensor) -> tuple[str, Image.Image, int]:
    pixels = (small[0, :3].movedim(0, -1) * 255).round().byte().cpu().numpy()
    return "JPEG", Image.fromarray(pixels), max(pixels.shape)
