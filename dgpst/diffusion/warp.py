"""Dense semantic correspondence and the warp (Eq. 3-4)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..imaging.images import Size, alpha_of, check_lends, hide, item, paired_count, product, resample, size_of
from ..models.features import descriptors
from ..settings import DEFAULTS

CHUNK_ELEMENTS = 1 << 23
"""The most correlations held at once, so that memory does not grow with the square of the pixels."""


@dataclass(frozen=True)
class Warp:
    image: Tensor
    """The reference's colours on the content's layout."""
    confidence: Tensor
    """B1HW: the correlation of each place's best match, from 0 (none) to 1."""


def attend(queries: Tensor, keys: Tensor, values: Tensor, temperature: float, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 4 on matrices with a row per position, each key counting by its weight. Also each best correlation."""
    carried, best = [], []
    # At this temperature, half precision would move a weight by a third.
    with torch.autocast(queries.device.type, enabled=False):
        for rows in queries.split(max(1, CHUNK_ELEMENTS // len(keys))):
            correlation = rows @ keys.T
            carried.append(torch.add(weights.log(), correlation, alpha=1 / temperature).softmax(-1) @ values)
            best.append(correlation.amax(-1, keepdim=True))
    return torch.cat(carried), torch.cat(best)


def warp_values(values: Tensor, features: Tensor, onto: Tensor, size: Size | None = None) -> Tensor:
    """Eq. 4 for any channels: `values`, which lie on `features`, moved to the layout of the features `onto`.

    The result has `size`, or that of `values`. All three are batches of the same length.
    """
    rows, cells = _to_grid(values, features).flatten(2).mT, []
    for queries, keys, own in zip(descriptors(onto), descriptors(features), rows, strict=True):
        cells.append(attend(queries, keys, own, DEFAULTS.temperature, torch.ones_like(keys[:, 0]))[0].T)
    return F.interpolate(torch.stack(cells).unflatten(2, size_of(onto)), size or size_of(values), mode="bilinear")


def _to_grid(values: Tensor, features: Tensor) -> Tensor:
    # No antialiasing: the authors' weights were trained on warps made so.
    return F.interpolate(values, size_of(features), mode="bilinear")


@dataclass(frozen=True)
class Side:
    """One of the two pictures of a warp."""

    image: Tensor
    features: Tensor
    mask: Tensor | None = None
    """On the content, what is replaced; on the reference, what lends colour."""
    regions: Tensor | None = None
    """With regions on both sides, each part matches only its like."""

    def batches(self, name: str) -> dict[str, Tensor | None]:
        return {name: self.image, f"{name}_mask": self.mask, f"{name}_regions": self.regions}

    def item(self, index: int) -> "Side":
        return Side(
            item(self.image, index), item(self.features, index), item(self.mask, index), item(self.regions, index)
        )

    def cells(self, values: Tensor) -> Tensor:
        """A row of `values` for each feature cell."""
        return resample(values, size_of(self.features))[0].flatten(1).T.to(self.features.device)

    def labels(self) -> Tensor:
        if self.regions is None:
            return torch.zeros_like(self.features[0, 0], dtype=torch.long).flatten()
        return self.cells(self.regions).argmax(1)


def warp(content: Side, reference: Side, temperature: float = DEFAULTS.temperature) -> Warp:
    """Warp the reference onto the content. What it has no match for, or hides, keeps the content's colour."""
    if (content.regions is None) != (reference.regions is None):
        raise InputError("Only one picture has regions; give them for both the content and the reference, or neither.")
    count = paired_count(**content.batches("content"), **reference.batches("reference"))
    check_lends(reference.image, reference.mask)
    images, confidences = zip(
        *(_warp(content.item(n), reference.item(n), temperature) for n in range(count)), strict=True
    )
    return Warp(images[0], confidences[0]) if count == 1 else Warp(torch.cat(images), torch.cat(confidences))


def _warp(content: Side, reference: Side, temperature: float) -> tuple[Tensor, Tensor]:
    queries, keys = descriptors(content.features)[0], descriptors(reference.features)[0]
    shown = hide(reference.image)
    alpha = torch.ones_like(shown[:, :1]) if shown.shape[1] == 3 else shown[:, 3:]
    colours = torch.cat([reference.image[:, :3] * alpha, alpha], dim=1)
    colours = reference.cells(_to_grid(colours, reference.features))
    weights = torch.ones_like(keys[:, 0]) if reference.mask is None else reference.cells(reference.mask)[:, 0]
    # A cell that the mask only grazes has mostly other colours.
    weights = weights * (weights >= weights.max() / 2)
    ours, theirs = content.labels(), reference.labels()
    cells = queries.new_zeros(len(queries), 5)
    for label in ours.unique():
        here, there = ours == label, (theirs == label) & (weights > 0)
        if there.any():
            cells[here] = torch.cat(attend(queries[here], keys[there], colours[there], temperature, weights[there]), 1)
    small = cells.T.unflatten(1, size_of(content.features))[None].to(content.image)
    size, own = size_of(content.image), content.image[:, :3]
    colour, covered, confidence = (
        F.interpolate(part.contiguous(), size, mode="bilinear") for part in small.clamp(0, 1).split([3, 1, 1], dim=1)
    )
    confidence.mul_(covered)
    image = colour.addcmul_(covered.neg_().add_(1), own).clamp_(0, 1)
    mask = product(content.mask, alpha_of(hide(content.image)), size=size)
    return image if mask is None else torch.lerp(own, image, mask.to(own)), confidence
