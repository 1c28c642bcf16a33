"""Continues a change of colour from the part of a picture where it is known over the rest."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .colour import from_lab, to_lab
from .images import resample, scaled, size_of
from .smoothing import EdgeAware

PLACES, SOURCES = 20_000, 1000
"""About how many places are matched, and against how many known ones."""
OTHER_THING, OTHER_COLOUR = 0.15, 3.5
"""A source counts 1/e as much if its features are this much less alike, or its colour this much further off."""
FLATTEST = 0.75
"""The least share of its own contrast that a place keeps."""
REACH = 0.11
"""Of the picture's side: how far the matches are smoothed."""


def continued(image: Tensor, changed: Tensor, known: Tensor, features: Tensor) -> Tensor:
    """One RGB picture, changed everywhere as it was `changed` where that is `known`.

    Each place takes the mean change of the known places that are most like it in `features` and in colour. A mean
    never goes beyond what was seen. What it misses runs on along the picture's shapes, so that nothing steps.
    """
    before, after = to_lab(image), to_lab(changed)
    kept = _kept(before, after, known)
    change, side = after - before * kept, image[0, 0].numel() ** 0.5
    matched = EdgeAware(before / 1.5, REACH * side)(_matched(before, change, known, features))
    missed = EdgeAware(before / 6, float(known.sum()) ** 0.5 / 2.5)((change - matched) * (known > 0), known + 0.05)
    return from_lab(before * kept + matched + missed)


def _kept(before: Tensor, after: Tensor, known: Tensor) -> Tensor:
    """How much of its own contrast and tint a place keeps: no tint at all under a grey or sepia look."""

    def variety(lab: Tensor) -> Tensor:
        """Of the lightness, and of the tint that does not simply follow it."""
        spread = lab[0].flatten(1).cov(aweights=known.flatten() + 1e-9, correction=0)
        own_tint = spread[1, 1] + spread[2, 2] - spread[0, 1:].square().sum() / spread[0, 0].clamp(min=1e-3)
        return torch.stack([spread[0, 0], own_tint]).clamp(min=1e-6).sqrt()

    contrast, tint = (variety(after) / variety(before)).clamp(max=1).tolist()
    contrast = max(contrast, FLATTEST)
    return before.new_tensor([contrast, tint, tint]).view(3, 1, 1)


def _matched(lab: Tensor, change: Tensor, known: Tensor, features: Tensor) -> Tensor:
    size = scaled(size_of(lab), min(1, (PLACES / lab[0, 0].numel()) ** 0.5))
    weights = resample(known, size).flatten()
    sources = (weights >= 0.9 * weights.max()).nonzero()[:, 0]
    sources = sources[:: -(-len(sources) // SOURCES)]
    cells = F.normalize(features - features.mean((2, 3), keepdim=True))
    theirs = F.normalize(resample(cells, size)[0].flatten(1).T[sources])
    likeness = resample(F.conv2d(cells, theirs[..., None, None]), size)[0].flatten(1).T
    colours = resample(lab, size)[0].flatten(1).T * lab.new_tensor([1, 1.5, 1.5])
    shares = (likeness / OTHER_THING - torch.cdist(colours, colours[sources]) / OTHER_COLOUR).softmax(1)
    matched = shares @ resample(change, size)[0].flatten(1).T[sources]
    return resample(matched.T.reshape(1, 3, *size), size_of(lab))
