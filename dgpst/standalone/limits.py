"""Turns a choice of parts and people into the masks that the diffusion engine takes."""

import torch
from torch import Tensor

from ..files.given import ImageLike, as_image
from ..imaging.images import item, paired_count, product, resample, size_of
from ..instant.engine import InstantEngine
from ..instant.selection import each_selected, nothing_in_common
from ..regions.choice import Choice
from ..settings import SIZE


def content_limit(
    engine: InstantEngine, content: ImageLike, mask: Tensor | None, choice: Choice, regions: Tensor | None = None
) -> Tensor | None:
    """The content's mask, less what the choice leaves out."""
    chosen = torch.cat([one.mask for one in each_selected(engine, content, choice, regions, must_select=True)])
    paired_count(content=chosen, content_mask=mask)
    both = product(chosen, mask, size=size_of(chosen))
    if both is not None and not both.any():
        raise nothing_in_common()
    return both


def reference_limit(
    engine: InstantEngine,
    reference: ImageLike,
    mask: Tensor | None,
    person: int,
    regions: Tensor | None = None,
    name: str = "the reference",
) -> Tensor | None:
    """The reference's mask, less everyone but this person."""
    images = as_image(reference, "reference")
    count = paired_count(reference=images, reference_mask=mask)
    lenders = (
        engine.lender(item(images, n), person, item(mask, n), SIZE, item(regions, n), name) for n in range(count)
    )
    shown = torch.cat([resample(one.visible(), size_of(images)) for one in lenders])
    return product(shown.to(images), mask, size=size_of(images))
