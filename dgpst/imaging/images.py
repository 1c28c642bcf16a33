"""Sizes, batches and encoder inputs.

Images are float BCHW in [0, 1]: sRGB, with alpha as a fourth channel where there is any. Masks are B1HW.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..settings import SIDE_MULTIPLE, Framing, check_size
from .tensors import constant

MOST_WORKING_PIXELS = 2048**2
"""For the diffusion engine, and for the fits of the finish and of mattes, whose memory grows with them."""
MOST_CUDA_SHRINK = 30
"""CUDA's antialiasing keeps its filter in shared memory, which a bicubic shrink by 32 overflows on some cards."""
FADED = 0.97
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
    image = in_range(image.float(), name)
    return image.expand(-1, 3, -1, -1) if image.shape[1] == 1 else image


def in_range(values: Tensor, name: str) -> Tensor:
    """A picture or mask. A resize's overshoot is clipped; another scale, such as 0 to 255, is refused."""
    low, high = values.movedim(1, -1).aminmax()
    if not (low.isfinite() and high.isfinite()):
        raise InputError(f"The {name} holds NaN or infinite values; check the step that made it.")
    if low < -0.5 or high > 2:
        raise InputError(f"The {name} has values from {float(low):.3g} to {float(high):.3g}; scale them to 0 to 1.")
    return values if low >= 0 and high <= 1 else values.clamp(0, 1)


def size_of(image: Tensor) -> Size:
    return image.shape[-2], image.shape[-1]


def scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def no_larger(size: Size, short_side: int) -> Size:
    return scaled(size, min(1, short_side / min(size)))


def pixel_span(start: float, stop: float, length: int) -> slice:
    """The nearest whole pixels within a side of this length, and at least one."""
    first = min(length - 1, max(0, round(start)))
    return slice(first, min(length, max(first + 1, round(stop))))


def resize(image: Tensor, size: Size) -> Tensor:
    """Antialiased bicubic, the filter that Pillow and so the authors use."""
    if size_of(image) == size:
        return image
    return _antialiased(image, size, "bicubic").clamp_(0, 1)


def resample(values: Tensor, size: Size) -> Tensor:
    """Antialiased bilinear, which never overshoots: for masks, weights and coefficients."""
    if size_of(values) == size:
        return values
    if _shrink(values, size) > 1:
        return _antialiased(values, size, "bilinear")
    return F.interpolate(values, size, mode="bilinear")


def at_most(values: Tensor, short_side: int) -> Tensor:
    return resample(values, no_larger(size_of(values), short_side))


def at_places(values: Tensor, places: Tensor, size: Size | None = None) -> Tensor:
    """(1, channels, places) at these rows and columns: of `values` themselves, or of the same frame at this size."""
    grid = (places / constant(size or size_of(values), places) * 2 - 1).flip(1)
    # A Mac cannot pad with the border.
    limit = 1 - 1 / constant(size_of(values)[::-1], places)
    return F.grid_sample(values, grid.clamp(-limit, limit)[None, None], align_corners=False)[:, :, 0]


def lattice(size: Size, like: Tensor) -> Tensor:
    """Each pixel's row and column."""
    return torch.cartesian_prod(*(torch.arange(side, device=like.device) for side in size))


def sampled(values: Tensor) -> Tensor:
    """A row for each channel of one picture, with enough of its pixels for statistics."""
    return values[(0, slice(None), *(slice(None, None, 1 + (side - 1) // 128) for side in size_of(values)))].flatten(1)


def _shrink(values: Tensor, size: Size) -> float:
    return max(before / after for before, after in zip(size_of(values), size, strict=True))


def _antialiased(values: Tensor, size: Size, mode: str) -> Tensor:
    """By way of the CPU wherever the device may fail. A Mac has these filters only from torch 2.8 on."""
    if values.is_cpu or (values.is_cuda and _shrink(values, size) <= MOST_CUDA_SHRINK):
        return F.interpolate(values, size, mode=mode, antialias=True)
    return _antialiased(values.cpu().float(), size, mode).to(values)


def alpha_of(image: Tensor) -> Tensor | None:
    return image[:, 3:] if image.shape[1] == 4 else None


def hide(image: Tensor) -> Tensor:
    """Each pixel no further from grey than its alpha allows, so that no resize or network sees hidden colours.

    A faded layer counts as opaque, and its alpha is raised to suit. Doing it twice changes nothing more.
    """
    if alpha_of(image) is None:
        return image
    hidden = image.clone()
    for alpha in hidden[:, 3]:
        if 0 < (usual := _usual_opacity(alpha)) < FADED:
            alpha.div_(usual).clamp_(max=1)
    reach = hidden[:, 3:] / 2
    hidden[:, :3].clamp_(0.5 - reach, 0.5 + reach)
    return hidden


def _usual_opacity(alpha: Tensor) -> float:
    """The level below which three quarters of all opacity lies, so that neither specks nor a faint haze decide."""
    step = 1 + min(alpha.shape) // 256
    levels = alpha[::step, ::step].flatten().sort().values
    mass = levels.cumsum(0)
    return float(levels[(mass < 0.75 * mass[-1]).sum()])


def only(image: Tensor, mask: Tensor | None) -> Tensor:
    """With all outside the mask hidden."""
    if mask is None:
        return image
    alpha = cast(Tensor, product(alpha_of(image), mask.to(image), size=size_of(image)))
    count = paired_count(image=image, mask=mask)
    return hide(torch.cat([x.expand(count, -1, -1, -1) for x in (image[:, :3], alpha)], dim=1))


def to_working_size(image: Tensor, short_side: int) -> Tensor:
    """Scale to `short_side` (0 keeps the size), then stretch each side to a multiple of 16.

    These are two resizes in the authors' code too, and the Haar hint shows the difference.
    """
    scaled_size, size = working_size(size_of(image), short_side)
    return resize(resize(hide(image), scaled_size), size)


def working_size(size: Size, short_side: int) -> tuple[Size, Size]:
    """After each of those two resizes."""
    check_size(short_side)
    size = scaled(size, short_side / min(size)) if short_side else size
    height, width = (max(1, round(side / SIDE_MULTIPLE)) * SIDE_MULTIPLE for side in size)
    check_working_size((height, width))
    return size, (height, width)


def check_working_size(size: Size) -> None:
    if size[0] * size[1] > MOST_WORKING_PIXELS:
        raise InputError(
            f"The picture would be worked on at {size[1]}x{size[0]}, and the most is {MOST_WORKING_PIXELS / 1e6:.1f} "
            "megapixels; choose a smaller size, such as 512, or crop a very long picture."
        )


def bounded(size: Size) -> Size:
    """The same shape, with at most MOST_WORKING_PIXELS."""
    return scaled(size, min(1, (MOST_WORKING_PIXELS / (size[0] * size[1])) ** 0.5))


def check_same_frame(first: str, first_size: Size, second: str, second_size: Size, rounding: int = 2) -> None:
    """Their shapes may differ only as if the second's sides were rounded to a multiple of `rounding`."""
    (height, width), (other_height, other_width) = first_size, second_size
    if abs(math.log(height * other_width / (width * other_height))) > 0.02 + rounding / min(second_size):
        raise InputError(
            f"{first} is {width}x{height} and {second} {other_width}x{other_height}, another shape; "
            "they must show the same frame, without a crop."
        )


def normalise(image: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    return (image[:, :3] - constant(tuple(mean), image).view(3, 1, 1)) / constant(tuple(std), image).view(3, 1, 1)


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


def is_selected(content: Tensor, mask: Tensor | None) -> bool:
    return bool(_shown(content, mask).any())


def check_selected(content: Tensor, mask: Tensor | None) -> None:
    """Some frames of a video may be left alone, but not all."""
    if not is_selected(content, None):
        raise InputError("The portrait is completely transparent, so nothing would change.")
    if not is_selected(content, mask):
        raise InputError(
            "The mask selects nothing of the portrait, so nothing would change; "
            "paint an area, choose a part that the portrait has, or leave the mask out."
        )


def check_lends(reference: Tensor, mask: Tensor | None) -> None:
    if not _shown(reference, None).all():
        raise InputError("The reference is completely transparent, so there is nothing to take colours from.")
    if not _shown(reference, mask).all():
        raise InputError(
            "The reference mask is empty, so there is nothing to take colours from; paint some or leave it out."
        )


def _shown(image: Tensor, mask: Tensor | None) -> Tensor:
    """For each picture: whether anything is both opaque and selected, by at least one level of 8 bits."""
    if mask is None:
        return image[:, 3:].amax((1, 2, 3)) >= 1 / 255 if image.shape[1] == 4 else torch.tensor([True])
    alpha = alpha_of(image)
    return (mask if alpha is None else mask * resample(alpha, size_of(mask)).to(mask)).amax((1, 2, 3)) >= 1 / 255
