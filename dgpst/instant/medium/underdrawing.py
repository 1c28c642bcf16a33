"""The styled picture in the reference's tones, which the patches are then chosen to resemble."""

from dataclasses import replace

import torch
from torch import Tensor

from ...imaging.combing import brushed, strands_at
from ...imaging.histograms import matched
from ...imaging.smoothing import box
from .comic import in_ink
from .stock import Stock, usual_strength
from .surface import USUAL_FACE, Surfaces, in_bands

STEEPEST_MARKS, STEEPEST_TONES = 4.0, 1.5
BRUSH = 4.0
"""How far the photograph is smoothed along its own lines."""
EYES_DRAWN, NOSE_DRAWN = 2.0, 2.0
"""In shade or soft light they have only faint edges, which are made so many times as strong."""
STRAND_DEPTH, OUTLINE_DEPTH = 6.0, 4.0
"""In steps of Lab, before the reference's own is taken."""
BLEMISHES = 0.3
"""What stays of the fine detail between the lines. Pores, freckles and weave would all be drawn."""


def brushed_with_grain(ours: Surfaces, face: float) -> tuple[Surfaces, Tensor]:
    """Without the detail that makes it a photograph; and noise, in strokes that follow its lines."""
    noise = torch.randn(ours.features.shape, generator=torch.Generator().manual_seed(0)).to(ours.lab)
    both = brushed(torch.cat([ours.lab, box(noise, 1)], dim=1), BRUSH * face / USUAL_FACE)
    return replace(ours, lab=both[:, :3].lerp(ours.lab, ours.near_crisp / 2)), _unit(both[:, 3:])


def underdrawn(ours: Surfaces, stock: Stock, noise: Tensor) -> Surfaces:
    """On each surface, marks of every size are as strong as the reference's: folds become lines, or melt into paint."""
    *marks, tones = in_bands(_combed(ours.lab[:, :1], ours.share("hair"), noise))
    marks[0] *= 1 - (1 - BLEMISHES) * (1 - ours.share("hair")) * (1 - ours.lines)
    for band in marks:
        band.mul_(1 + (NOSE_DRAWN - 1) * ours.nose).sub_(OUTLINE_DEPTH * ours.outline)
    # The rim of the lips would become a ring, and change the expression.
    for band in marks[1:]:
        band *= 1 - ours.lips / 2
    light = matched(tones, ours.shares, stock.bands[-1], STEEPEST_TONES)
    for band, grain, wanted in zip(marks, in_bands(noise), stock.bands, strict=False):
        # A flat area has nothing to strengthen, and would get one patch over and over.
        band += ours.mixed(usual_strength(wanted)[:, None] / 2) * _unit(grain)
        light += matched(band, ours.shares, wanted, STEEPEST_MARKS)
    light = matched(light, ours.shares, stock.light, STEEPEST_MARKS / 2)
    if stock.comic:
        light = light.lerp(in_ink(ours, light, stock), stock.comic * ours.bare)
    # Eyes in deep shade would all come to the reference's darkest.
    light = light.lerp(
        box(light, 3) + EYES_DRAWN * (box(ours.lab[:, :1], 1) - box(ours.lab[:, :1], 3)), ours.near_crisp / 2
    )
    return replace(ours, lab=torch.cat([light.clamp(stock.light.min(), stock.light.max()), ours.lab[:, 1:]], dim=1))


def _combed(light: Tensor, hair: Tensor, noise: Tensor) -> Tensor:
    """With long strands for the hair's fine detail, also where it is too dark to show any."""
    rows, columns = (places := hair[0, 0].nonzero()).T
    strands = torch.zeros_like(light)
    strands[0, 0, rows, columns] = strands_at(places + 0.5, (light + noise / 2) / 100, hair)
    return light.lerp(box(light, 2) + STRAND_DEPTH * strands, hair)


def _unit(noise: Tensor) -> Tensor:
    return noise / noise.std(correction=0).clamp(min=1e-6)
