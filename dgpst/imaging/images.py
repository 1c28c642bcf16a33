"""Sizes, batches and encoder inputs.

Images are float BCHW in [0, 1]: sRGB, with alpha as a fourth channel where there is any. Masks are B1HW.
"""

from collections.abc import Sequence
from functools import reduce
from typing import TypeVar, cast

import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..settings import Framing

SIDE_MULTIPLE = 16
CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD = (0.26862954, 0.26130258, 0.27577711)

Size = tuple[int, int]
_Batch = TypeVar("_Batch", bound=Tensor | None)


def checked(image: Tensor, name: str) -> Tensor:
    """A caller's picture as fp32 in [0, 1]. It may share the caller's memory: never change it in place."""
    if image.ndim != 4 or image.shape[1] not in (1, 3, 4) or not image.numel() or not image.is_floating_point():
        raise InputError(
            f"The {name} is {image.dtype} of shape {tuple(image.shape)}; "
            "a picture is a float batch with 1, 3 or 4 channels, and values from 0 to 1."
        )
    image = image.float()
    low, high = image.movedim(1, -1).aminmax()
    if not (low.isfinite() and high.isfinite()):
        raise InputError(f"The {name} holds NaN or infinite values; check the step that made it.")
    image = image if low >= 0 and high <= 1 else image.clamp(0, 1)
    return image.expand(-1, 3, -1, -1) if image.shape[1] == 1 else image


def size_of(image: Tensor) -> Size:
    return image.shape[-2], image.shape[-1]


def scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize(image: Tensor, size: Size) -> Tensor:
    """Antialiased bicubic, the filter that Pillow and so the authors use."""
    if size_of(image) == size:
        return image
    return F.interpolate(image, size, mode="bicubic", antialias=True).clamp_(0, 1)


def resample(values: Tensor, size: Size) -> Tensor:
    """Antialiased bilinear, which never overshoots: for masks, weights and coefficients."""
    if size_of(values) == size:
        return values
    return F.interpolate(
        values, size, mode="bilinear", antialias=size[0] < values.shape[-2] or size[1] < values.shape[-1]
    )


def alpha_of(image: Tensor) -> Tensor | None:
    return image[:, 3:] if image.shape[1] == 4 else None


def hide(image: Tensor) -> Tensor:
    """Each pixel no further from grey than its alpha allows, so that no resize or network sees hidden colours.

    Alpha stays, and doing it twice changes nothing more.
    """
    alpha = alpha_of(image)
    if alpha is None:
        return image
    hidden, reach = image.clone(), alpha / 2
    hidden[:, :3].clamp_(0.5 - reach, 0.5 + reach)
    return hidden


def check_size(short_side: int) -> None:
    if short_side < 0 or 0 < short_side < SIDE_MULTIPLE:
        raise InputError(f"The size is {short_side}; use {SIDE_MULTIPLE} or more, or 0 to keep the picture's own.")


def to_working_size(image: Tensor, short_side: int) -> Tensor:
    """Scale to `short_side` (0 keeps the size), then stretch each side to a multiple of 16.

    These are two resizes in the authors' code too, and the Haar hint shows the difference.
    """
    check_size(short_side)
    image = hide(image)
    if short_side:
        image = resize(image, scaled(size_of(image), short_side / min(size_of(image))))
    height, width = (max(1, round(side / SIDE_MULTIPLE)) * SIDE_MULTIPLE for side in size_of(image))
    return resize(image, (height, width))


def normalise(image: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    return (image[:, :3] - image.new_tensor(mean).view(3, 1, 1)) / image.new_tensor(std).view(3, 1, 1)


def clip_pixels(image: Tensor, side: int, framing: Framing) -> Tensor:
    """CLIP's square input: the whole picture squeezed, or the centre crop that the authors take."""
    if framing == "centre_crop":
        height, width = (length * side // min(size_of(image)) for length in size_of(image))
        top, left = (height - side) // 2, (width - side) // 2
        image = resize(image, (height, width))[..., top : top + side, left : left + side]
    return normalise(resize(image, (side, side)), CLIP_MEAN, CLIP_STD)


def paired_count(**batches: Tensor | None) -> int:
    """How many results these batches give when they pair N:1, 1:N or N:N."""
    counts = {name: len(batch) for name, batch in batches.items() if batch is not None}
    if len(set(counts.values()) - {1}) > 1:
        found = ", ".join(f"{count} for {name}" for name, count in counts.items())
        raise InputError(f"These batches do not pair up ({found}); give each input one item, or the same number.")
    return max(counts.values())


def check_each(count: int, things: str, latents: int) -> None:
    """A sampler's batch is set by its latents, so what guides it must fit them."""
    if count not in (1, latents):
        raise InputError(f"There are {count} {things} for {latents} latents; give one, or one for each latent.")


def item(batch: _Batch, index: int) -> _Batch:
    """The batch of one that pairs with result `index`."""
    return batch if batch is None or len(batch) == 1 else cast(_Batch, batch[index : index + 1])


def product(*masks: Tensor | None, size: Size) -> Tensor | None:
    """Where all the given masks are on, at this size."""
    present = [resample(mask, size) for mask in masks if mask is not None]
    return reduce(lambda first, second: first * second.to(first), present) if present else None


def check_lends(reference_mask: Tensor | None) -> None:
    if reference_mask is not None and not reference_mask.flatten(1).any(1).all():
        raise InputError(
            "The reference mask is empty, so there is nothing to take colours from; paint some or disconnect it."
        )
