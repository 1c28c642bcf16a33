"""The engines that a command's options ask for."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from ..errors import InputError, UnusableModelError
from ..evaluation.perceptual import Source
from ..instant.engine import InstantEngine
from ..models.sources import CLIP_SOURCE, DGPST_SOURCE, SD_SOURCE
from ..regions.segformer import FaceParser
from ..settings import USUAL_NETWORKS
from .extras import require

if TYPE_CHECKING:
    from ..standalone.pipeline import DiffusionEngine

NEEDED = {
    "checkpoint": f"--checkpoint (SD 1.5, from {SD_SOURCE})",
    "clip_vision": f"--clip-vision (CLIP ViT-H/14, from {CLIP_SOURCE})",
    "weights": f"--weights (the authors' folder, from {DGPST_SOURCE})",
}


class Models:
    """Each is loaded when it is first needed."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments

    @cached_property
    def instant(self) -> InstantEngine:
        given = self._arguments
        with ending_the_run():
            return InstantEngine.load(given.dinov2, given.precision, given.device, given.sam2)

    @cached_property
    def diffusion(self) -> "DiffusionEngine":
        from ..standalone.pipeline import DiffusionEngine

        given = self._arguments
        with ending_the_run():
            return DiffusionEngine.load(
                given.checkpoint, given.clip_vision, given.weights, given.sd_config, given.precision, given.device
            )

    @cached_property
    def _parser(self) -> FaceParser:
        with ending_the_run():
            return FaceParser.load(self._arguments.parser).to(self._arguments.device)

    def parsed(self, image: Tensor) -> Tensor | None:
        return self._parser(image) if self._arguments.parser else None

    def regions(self, image: Tensor) -> Tensor:
        regions = self.parsed(image)
        return self.instant.analyse(image).regions if regions is None else regions


def check_diffusion_files(given: Namespace) -> None:
    if missing := [text for name, text in NEEDED.items() if getattr(given, name) is None]:
        raise InputError(f"The diffusion engine also needs {' and '.join(missing)}.")
    require("diffusion", "The diffusion engine")


def judge_source(given: Namespace, figure: str) -> Source:
    """To name a network is to ask for it; the usual one is fetched only with --fetch."""
    named = getattr(given, figure)
    return Source(named or USUAL_NETWORKS[figure], may_fetch=bool(named or given.fetch))


@contextmanager
def ending_the_run() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnusableModelError(str(error)) from error
