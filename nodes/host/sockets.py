"""ComfyUI's IMAGE and MASK to and from the core's layout."""

import logging

import torch
from torch import Tensor

from ...dgpst.imaging.images import alpha_of, checked, in_range, paired_count, resample, size_of


def from_image(image: Tensor, transparency: Tensor | None = None) -> Tensor:
    """An IMAGE in the core's layout. Load Image's MASK, if anything is transparent, becomes its alpha."""
    image = checked(image.movedim(-1, 1), "IMAGE")
    transparency = from_mask(transparency) if transparency is not None and transparency.any() else None
    if transparency is None:
        return image
    count = paired_count(image=image, transparency=transparency)
    alpha = 1 - resample(transparency, size_of(image)).to(image)
    return torch.cat([x.expand(count, -1, -1, -1) for x in (image[:, :3], alpha)], dim=1)


def from_mask(mask: Tensor | None) -> Tensor | None:
    """A MASK as B1HW, or None for the blank 64x64 one that Load Image gives when nothing is painted."""
    if mask is None:
        return None
    if mask.shape[-2:] == (64, 64) and not mask.any():
        logging.info("DGPST: the connected mask is Load Image's blank one, so it counts as no mask.")
        return None
    return in_range(mask.reshape(-1, 1, *mask.shape[-2:]).float(), "MASK")


def from_selection(mask: Tensor | None) -> Tensor | None:
    """The same, and None too where everything is selected."""
    return None if mask is not None and mask.numel() and mask.min() >= 1 else from_mask(mask)


def to_output(tensor: Tensor) -> Tensor:
    from comfy.model_management import intermediate_device, intermediate_dtype

    return tensor.to(intermediate_device(), intermediate_dtype())


def to_image(image: Tensor) -> Tensor:
    return to_output(image.movedim(1, -1)).contiguous()


def to_mask(mask: Tensor) -> Tensor:
    return to_output(mask[:, 0])


def to_masks(image: Tensor, selection: Tensor | None) -> tuple[Tensor, Tensor]:
    """A picture's selection and transparency, as stock nodes take them: never blank for none, and of its size."""
    alpha, white = alpha_of(image), image.new_ones(1).expand(1, 1, *size_of(image))
    selection = white if selection is None else resample(selection, size_of(image))
    return to_mask(selection), to_mask(1 - (white if alpha is None else alpha))
