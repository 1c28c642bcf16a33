"""Turns the curves of a portrait's regions into a styled picture whose changes follow its own edges."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.colour import from_lab, to_lab
from ..imaging.images import resample, size_of
from ..imaging.smoothing import EdgeAware, box
from . import curves
from .exposure import USUAL_HIGHLIGHTS, brightened, gain_towards, highlights
from .grade import Grade
from .portrait import Portrait
from .rules import Treatment, treatments, unmatched

LIGHT_REACH, LIGHT_EDGE = 20, 2.3
COLOUR_REACH, COLOUR_EDGE = 13, 1.6
"""Pixels, and Lab steps. A seam in lightness shows more than one in colour, so light is smoothed further."""
BORDER_STEP = 8.0
"""The border between two parts counts as an edge of this many Lab steps, even where the picture has none."""
SMALL_PART_HOLD = 0.25


def styled(
    content: Portrait,
    reference: Portrait,
    keep_complexion: bool = False,
    content_mask: Tensor | None = None,
    reference_mask: Tensor | None = None,
) -> tuple[Tensor, list[str]]:
    """The content's small picture in the reference's look; and its parts, if the reference has none of them."""
    own, lends_exposure = highlights(content), reference.selects_face(reference_mask)
    gain = gain_towards(own, highlights(reference, reference_mask) if lends_exposure else USUAL_HIGHLIGHTS)
    if gain == 1:
        return _solved(content, reference, keep_complexion, content_mask, reference_mask)
    bright = brightened(content.image[:, :3], gain)
    result, lacked = _solved(
        replace(content, lab=to_lab(bright)), reference, keep_complexion, content_mask, reference_mask
    )
    if lends_exposure and content.selects_face(content_mask):
        return result, lacked
    # The face keeps its exposure, and beside it a brightened part would glow.
    return (content.image[:, :3] + brightened(result, 1 / gain) - brightened(bright, 1 / gain)).clamp(0, 1), lacked


def _solved(
    content: Portrait,
    reference: Portrait,
    keep_complexion: bool,
    content_mask: Tensor | None,
    reference_mask: Tensor | None,
) -> tuple[Tensor, list[str]]:
    own = Grade.of(content)
    grades = own, Grade.of(reference) if reference_mask is None else own.lent_by(reference, reference_mask)
    decided = treatments(content, reference, grades, keep_complexion, content_mask, reference_mask)
    if not decided:
        return from_lab(content.lab), []
    lab, ends = content.lab, grades[0].ends(grades[1])
    shares = torch.cat([one.region.share for one in decided], dim=1) + 1e-6
    known = shares.sum(1, keepdim=True)
    shares = shares / known
    # Without a firmer hold, eyes and lips would be smoothed away into the skin around them.
    hold = _mixed(shares, (shares.mean((0, 2, 3))[:, None] + 1e-3) ** -SMALL_PART_HOLD)
    hold = hold * (known * content.visible(content_mask) + 1e-3)
    guide = torch.cat([lab, BORDER_STEP * shares], dim=1) * content.detail
    light = EdgeAware(guide / LIGHT_EDGE, LIGHT_REACH * content.detail)
    colour = EdgeAware(guide / COLOUR_EDGE, COLOUR_REACH * content.detail)

    def smoothed(values: Tensor, of_light: int) -> Tensor:
        return torch.cat([light(values[:, :of_light], hold), colour(values[:, of_light:], hold)], dim=1)

    field = lab.new_zeros(1, curves.TONE + curves.CHROMA, *size_of(lab))
    for one, share in zip(decided, shares.split(1, dim=1), strict=True):
        field.addcmul_(resample(_on_grid(one, content), size_of(lab)), share)
    field = smoothed(field, curves.TONE)

    # Smoothing and the tone curve move each part's mean; one more round moves it back.
    counted = torch.cat([one.region.counted for one in decided])[:, 0].flatten(1)
    reached = counted @ curves.applied(field, lab, *ends)[0].flatten(1).T / counted.sum(1, keepdim=True)
    missed = torch.stack([one.target for one in decided]) - reached
    field = curves.shifted(field, smoothed(_mixed(shares, missed), 1))
    return from_lab(curves.applied(field, lab, *ends)), unmatched(decided, content)


def _mixed(shares: Tensor, rows: Tensor) -> Tensor:
    """A row of numbers for each part, as a picture."""
    return (rows.T @ shares.flatten(2)).unflatten(2, size_of(shares))


def _on_grid(one: Treatment, content: Portrait) -> Tensor:
    """A region's curves on the whole grid. Cells beside it take their neighbours', and the rest its mean."""
    weighted = F.pad(one.curves, (0, 1), value=1) * one.region.sites.mass[:, None]
    cells = weighted.new_zeros(len(content.descriptors), weighted.shape[1])
    cells[one.region.sites.cells] = weighted
    grid = cells.T.unflatten(1, content.grid)[None]
    grid = 0.3 * grid + box(grid, 1) + 1e-3 * (weighted.sum(0) / one.region.sites.mass.sum())[:, None, None]
    return (grid[:, :-1] / grid[:, -1:]).contiguous()
