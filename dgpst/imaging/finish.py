"""Carries the colour and light of a small styled picture onto the original's own pixels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..settings import FINISH_FIT, FULL, INSTANT_FIT, SIDE_MULTIPLE, Amounts, Fit
from .bars import keep_bars, without_bars
from .colour import at_lightness, from_lab, to_lab
from .drawings import how_drawn, washed
from .guided import LocalMap
from .images import (
    Size,
    alpha_of,
    bounded,
    check_same_frame,
    check_selected,
    hide,
    item,
    paired_count,
    product,
    resample,
    scaled,
    size_of,
)
from .marks import Marks
from .smoothing import blurred, box, fill

MARKS_REACH = 4
"""What is broader than this in a styled picture is colour and light, and not a mark."""

Cover = Callable[[int, Tensor], Tensor]
"""Given an item's number and a shrunken copy of its original: the people's share of each pixel."""


def finish(
    original: Tensor,
    styled: Tensor,
    amounts: Amounts = FULL,
    mask: Tensor | None = None,
    fit: Fit = FINISH_FIT,
    cover: Cover | None = None,
) -> Tensor:
    """`styled` shows the same frame as `original`, at any size. Alpha, bars and all outside `mask` stay exactly."""
    (height, width), size = size_of(original), size_of(styled)
    check_same_frame("The original", (height, width), "the styled picture", size, SIDE_MULTIPLE)
    results = empty_results(original, paired_count(original=original, styled=styled, mask=mask))
    check_selected(original, mask)
    if amounts.none:
        return results.copy_(original)
    size = bounded((min(size[0], height), min(size[1], width)))
    for index, result in enumerate(results.split(1)):
        one = item(original, index)
        small_styled = resample(item(styled, index)[:, :3], size).to(one)
        small = shrunken(one, size)
        people = cover and cover(index, small)
        change = change_into(small, small_styled, amounts, item(mask, index), people)
        local = _fitted_map(small[:, :3], change, fit)
        local = local if people is None else _in_layers(local, small[:, :3], change, people.to(small), fit)
        carry(local, one, item(mask, index), result)
        if amounts.medium:
            _own_marks(small, small_styled, amounts).lay_on(result, one, amounts, item(mask, index))
    return results


def shrunken(original: Tensor, size: Size) -> Tensor:
    """With its bars transparent, and nothing of what is."""
    return resample(hide(without_bars(original)), size)


def _own_marks(small: Tensor, styled: Tensor, amounts: Amounts) -> Marks:
    """The styled picture itself, with as much of its broad colour and light as is asked for."""
    return Marks(styled + blurred(part_way(small, styled, replace(amounts, strength=1)) - styled, MARKS_REACH))


def overlay(original: Tensor, styled: Tensor, amounts: Amounts = FULL, mask: Tensor | None = None) -> Tensor:
    """The styled picture's own pixels at its own size, with the original's alpha, and the original outside `mask`."""
    check_same_frame("The original", size_of(original), "the styled picture", size_of(styled), SIDE_MULTIPLE)
    count = paired_count(original=original, styled=styled, mask=mask)
    check_selected(original, mask)
    results = resample(original, size_of(styled)).to(styled).expand(count, -1, -1, -1).clone()
    styled = part_way(results, styled[:, :3].expand(count, -1, -1, -1), amounts)
    results[:, :3] = styled if mask is None else results[:, :3].lerp(styled, resample(mask, size_of(styled)).to(styled))
    return results


def part_way(before: Tensor, after: Tensor, amounts: Amounts, cover: Tensor | None = None) -> Tensor:
    """RGB, from `before` with any alpha.

    `cover` is the people's share of each pixel, beyond which a drawing's paper takes no colour without light.
    """
    if amounts.strength == amounts.colour == amounts.light == 1:
        return after
    share = amounts.strength * before.new_tensor([1, amounts.colour, amounts.colour]).view(3, 1, 1)
    own, new = to_lab(before[:, :3]), to_lab(after)
    if amounts.light < 1:
        dimmed = at_lightness(new, own[:, :1].lerp(new[:, :1], amounts.light))
        for one, drawing, styled, lab in zip(*(x.split(1) for x in (dimmed, before, after, new)), strict=True):
            if drawn := amounts.colour * how_drawn(drawing):
                one.lerp_(to_lab(washed(drawing, styled, cover)).lerp(lab, amounts.light), drawn)
        new = dimmed
    return from_lab(own.lerp(new, share))


@torch.inference_mode(False)
def empty_results(original: Tensor, count: int) -> Tensor:
    """Channels last, the order that files and ComfyUI keep, so that handing a large result on copies nothing."""
    shape = count, *size_of(original), original.shape[1]
    # NumPy asks for huge pages, with which a large result is first written several times as fast.
    results = torch.from_numpy(np.empty(shape, np.float32)) if original.is_cpu else original.new_empty(shape)
    return results.movedim(-1, 1)


def change_into(small: Tensor, styled: Tensor, amounts: Amounts, mask: Tensor | None, cover: Tensor | None) -> Tensor:
    """What is to be added to a shrunken picture. Beyond `mask`, and where it is transparent, the nearest goes on."""
    change = part_way(small, styled, amounts, cover) - small[:, :3]
    if (weights := product(mask, alpha_of(small), size=size_of(small))) is None:
        return change
    # A pixel on a soft edge is a mix. It needs its share of the inside's change, not a share of a mixed change.
    return fill(change, (2 * weights.to(small) / weights.max().clamp(min=1e-6).to(small) - 1).clamp(min=0) ** 4)


def carry(local: LocalMap, original: Tensor, mask: Tensor | None, result: Tensor) -> None:
    """Write to `result` one original, with the change that this map gives."""
    mask = None if mask is None else resample(mask, size_of(original))

    def changed(rows: slice, pixels: Tensor, change: Tensor) -> Tensor:
        return (change if mask is None else change * mask[0, :, rows].to(change)).add_(pixels).clamp_(0, 1)

    local.draw(original, result[:, :3], changed)
    result[:, 3:] = original[:, 3:]
    keep_bars(original, result)


def _fitted_map(small: Tensor, change: Tensor, fit: Fit) -> LocalMap:
    prior = _texture_slopes(small, small + change, fit)
    # A sampler redraws the finest strands elsewhere, which would be read as their fading.
    small, change = (x.lerp(box(x, 1), fit.detail) for x in (small, change))
    return LocalMap.fit(small, change, fit.radius, fit.edge, prior)


def _in_layers(local: LocalMap, small: Tensor, change: Tensor, cover: Tensor, fit: Fit) -> LocalMap:
    """Where colour cannot tell person from backdrop, each would glow with the other's change. Their matte can."""
    untold = cover - LocalMap.fit(small, cover, fit.radius, fit.edge).on(small)
    sums = box(torch.cat([change - local.on(small), untold], dim=1) * untold, fit.radius)
    missed = untold * sums[:, :3] / (sums[:, 3:] + (fit.edge / 2) ** 2)
    return LocalMap(local.coefficients + F.pad(missed[0, :, None], (0, 0, 0, 0, 3, 0)))


def detail_slopes(small: Tensor, change: Tensor) -> Tensor:
    """At half size: how each channel of an exact change follows each of the picture's, as (1, 9, height, width)."""
    small, change = (resample(x, scaled(size_of(x), 0.5)) for x in (small[:, :3], change))
    prior = _texture_slopes(small, small + change, INSTANT_FIT)
    return (
        LocalMap.fit(small, change, INSTANT_FIT.radius, INSTANT_FIT.edge, prior).coefficients[:, :3].flatten(0, 1)[None]
    )


def _texture_slopes(small: Tensor, styled: Tensor, fit: Fit) -> Tensor:
    """The change for texture too fine to fit: its light stays, and its colour fades where the styled picture's did."""
    tints = torch.cat([x - x.mean(1, keepdim=True) for x in (small, styled)])
    variation = (tints - box(tints, 2)).square().sum(1, keepdim=True)
    size = size_of(small)
    before, after = resample(resample(variation, (max(1, size[0] // 16), max(1, size[1] // 16))), size)[:, 0] + 1e-8
    grey, same = 1 / 3, torch.eye(3, device=small.device)[..., None, None]
    return fit.detail * (grey + (after / before).clamp(max=1).sqrt() * (same - grey)) - same
