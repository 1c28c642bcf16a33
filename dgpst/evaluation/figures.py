"""Every figure for one result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..diffusion.warp import warp_values
from ..errors import InputError
from ..imaging.images import size_of
from ..regions.labels import from_labels, one_hot
from . import scores
from .judges import Gram, Identity
from .perceptual import Lpips, Source

JUDGES: dict[str, Callable[[Source], Any]] = {"gram": Gram, "lpips": Lpips, "identity": Identity}
Figures = dict[str, float | None]


@dataclass(frozen=True)
class Pair:
    """At the working size, with label maps of that size."""

    content: Tensor
    reference: Tensor
    labels: Tensor
    reference_labels: Tensor
    warped: Tensor

    def labels_carried(self, features: Tensor, reference_features: Tensor) -> float:
        """The share of the content's pixels to which the warp brings their own label."""
        theirs = one_hot(self.reference_labels).to(features)
        carried = warp_values(theirs, reference_features, features, size_of(self.labels))
        return float((carried.argmax(1, keepdim=True).cpu() == self.labels).float().mean())


class Scorer:
    """A figure whose network cannot be loaded is None, and `missing` says why."""

    def __init__(self, sources: dict[str, Source], device: torch.device) -> None:
        self._device = device
        self._judges: dict[str, Any] = {}
        self.missing: dict[str, str] = {}
        for name, source in sources.items():
            try:
                self._judges[name] = JUDGES[name](source).to(device)
            except InputError as error:
                self.missing[name] = str(error)

    def __call__(self, pair: Pair, result: Tensor) -> Figures:
        others = {
            "gram": (pair.warped,),
            "lpips": (pair.content,),
            "identity": (pair.content, from_labels(pair.labels)),
        }
        figures: Figures = dict.fromkeys(JUDGES)
        for name, judge in self._judges.items():
            value = judge(*(tensor.to(self._device) for tensor in (result, *others[name])))
            figures[name] = None if value is None else float(value)
        after, before, reference = map(scores.lab, (result, pair.content, pair.reference))
        ours, theirs = pair.labels[0, 0].numpy(), pair.reference_labels[0, 0].numpy()
        return figures | {
            "region_error": scores.region_error(after, ours, reference, theirs),
            "structure": scores.structure(after, before),
            "halo": scores.halo(after, before),
        }
