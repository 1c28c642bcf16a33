"""The pack's socket types, shared widgets, and ComfyUI's IMAGE and MASK to and from the core's layout."""

import logging

import comfy.model_management
import torch
from comfy_api.latest import io
from torch import Tensor

from ..dgpst.imaging.images import checked, paired_count, resample, size_of
from ..dgpst.settings import DEFAULTS, FULL, SIZE

CATEGORY = "DGPST"
AdaptersSocket = io.Custom("DGPST_ADAPTERS")
RegionsSocket = io.Custom("DGPST_REGIONS")
"""Carries each part's share of each pixel: a tensor with a channel for each of `parts.PARTS`."""


def size_input(tooltip: str) -> io.Int.Input:
    return io.Int.Input("size", default=SIZE, min=0, max=8192, step=16, tooltip=tooltip)


def fraction_input(name: str, default: float, tooltip: str, maximum: float = 1.0) -> io.Float.Input:
    return io.Float.Input(name, default=default, min=0.0, max=maximum, step=0.01, tooltip=tooltip)


def window_inputs() -> list[io.Input]:
    timeline = "on the model's timeline from pure noise (0) to clean (1). DGPST's sampling begins at 0.07."
    return [
        fraction_input("start_percent", 0.0, f"When it starts to act, {timeline}"),
        fraction_input("end_percent", 1.0, f"When it stops acting, {timeline}"),
    ]


def framing_input() -> io.Combo.Input:
    return io.Combo.Input(
        "framing",
        options=["whole", "centre_crop"],
        default=DEFAULTS.framing,
        tooltip="What CLIP sees of a picture that is not square: all of it, or the centre as in the paper.",
    )


def amount_inputs() -> list[io.Input]:
    return [
        fraction_input("strength", FULL.strength, "How far the picture moves to the new look. 0 returns it exactly."),
        fraction_input("colour", FULL.colour, "How much of the change in colour is taken."),
        fraction_input("light", FULL.light, "How much of the change in lightness is taken. 0 colourises."),
    ]


def transparency_input(name: str = "transparency") -> io.Mask.Input:
    return io.Mask.Input(
        name, optional=True, tooltip="Load Image's MASK, so that a cut-out's hidden pixels count for nothing."
    )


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
    return mask.reshape(-1, 1, *mask.shape[-2:]).float().clamp(0, 1)


def to_output(tensor: Tensor) -> Tensor:
    return tensor.to(comfy.model_management.intermediate_device(), comfy.model_management.intermediate_dtype())


def to_image(image: Tensor) -> Tensor:
    return to_output(image.movedim(1, -1)).contiguous()


def to_mask(mask: Tensor) -> Tensor:
    return to_output(mask[:, 0])
