"""Un-mixes a picture into backdrop, hair, what is worn and skin, so that a pixel which holds two is painted as two."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.combing import strands_at
from ..imaging.images import resample, scaled, size_of
from ..imaging.smoothing import box, nearest_mean
from ..imaging.tensors import summed
from ..regions.matte import matte, unmixed
from .policy import LAYERS, PAINTED, POLICIES
from .portrait import Portrait

DOUBT = 4
"""How far a border between layers may be misplaced, in pixels of the regions."""
COLOUR_NOISE, TEXTURE = 0.09, 3.0
"""How far a layer's RGB strays from its mean nearby: at least this, and by this many times its variance there."""
LEAST_SHARE = 0.002
"""Of a pixel."""
GRAIN = 0.03
"""In RGB. In the shadows, detail as faint as this is the noise of a camera or a JPEG."""
_HAIR = LAYERS.index("hair")
_LAYER_OF = [LAYERS.index(policy.layer) for policy in POLICIES.values()]
_PARTS_OF = [[part for part, its in enumerate(_LAYER_OF) if its == layer] for layer in range(len(LAYERS))]


@dataclass(frozen=True)
class Layers:
    alphas: Tensor
    """(layers, 1, height, width): each one's share of each pixel."""
    colours: Tensor
    """(layers, 3, height, width). Mixed by their alphas, they are the picture."""
    parts: Tensor
    """Each part's share of its layer, on the grid of the regions."""

    @classmethod
    def of(cls, pixels: Tensor, portrait: Portrait) -> "Layers":
        size, parts = size_of(pixels), portrait.painted
        cover = matte(1 - parts[:, :1], portrait.regions, pixels)
        # What the matte finds beyond the regions belongs to the nearest part, and failing that is hair.
        parts = parts + 0.02 * resample(box(resample(parts, portrait.grid), 1), size_of(parts)) + 1e-9
        parts[:, PAINTED.index("hair")] += 1e-4
        layers = torch.stack([summed(parts, channels)[0] for channels in _PARTS_OF])
        inner = layers[1:] / layers[1:].sum(0)
        within, likely = resample(inner, size), box(box(inner, DOUBT), DOUBT)
        alphas = torch.cat([1 - cover, cover * within])
        near, variances = _nearby(pixels, alphas, F.pad(likely, (0, 0, 0, 0, 0, 0, 1, 0), value=1), portrait)
        noise = TEXTURE * (likely * variances[1:]).sum(0, keepdim=True) + COLOUR_NOISE**2
        likely, noise = resample(likely, size), resample(noise, size)
        figure = pixels + alphas[0] * ((likely * near[1:]).sum(0) - near[0])
        alphas[1:] = cover * _by_colour(within, likely, near[1:], noise, figure)
        alphas = _by_strands(alphas, near, pixels)
        rest = (pixels - (alphas * near).sum(0)) / alphas.square().sum(0)
        return cls(alphas, near.addcmul_(alphas, rest), parts / layers[_LAYER_OF].transpose(0, 1))

    def without_grain(self, part: str) -> Tensor:
        """The colours of its layer."""
        colours = self.colours[_LAYER_OF[PAINTED.index(part)]][None]
        grain = GRAIN * (1 - colours).square()
        return box(colours, DOUBT).clamp_(colours - grain, colours + grain)

    def of_part(self, part: str) -> tuple[Tensor, Tensor]:
        """Its share of each pixel, and the colours of its layer."""
        number = PAINTED.index(part)
        layer = slice(_LAYER_OF[number], _LAYER_OF[number] + 1)
        share = resample(self.parts.narrow(1, number, 1), size_of(self.alphas))
        return share * self.alphas[layer], self.colours[layer]


def _nearby(pixels: Tensor, alphas: Tensor, deep: Tensor, portrait: Portrait) -> tuple[Tensor, Tensor]:
    """Each layer's colour where it is nearest and unmixed; and its variance there, on the grid of the regions."""
    grid = size_of(portrait.regions)
    small, sure = resample(pixels, grid), unmixed(resample(alphas, grid))
    values = torch.cat([small, small.square().sum(1, keepdim=True)], dim=1)
    near = nearest_mean(values, sure * deep**8 * portrait.visible(), scaled(grid, 0.5), 1)
    variances = (near[:, 3:] - near[:, :3].square().sum(1, keepdim=True)).clamp_(min=0)
    return resample(near[:, :3].contiguous(), size_of(pixels)), resample(variances, grid)


def _by_colour(alphas: Tensor, likely: Tensor, colours: Tensor, noise: Tensor, pixels: Tensor) -> Tensor:
    """Moves each pixel's alphas towards the mix that explains its colour, among the layers that are `likely` there."""
    apart = colours - (likely * colours).sum(0)
    spread = (likely * apart.square().sum(1, keepdim=True)).sum(0)
    # Where colour cannot tell them apart, a soft border shows least.
    contrast = spread / (1 - likely.square().sum(0) + 1e-3)
    alphas = likely.lerp(alphas, contrast / (contrast + noise))
    rest = pixels - (alphas * colours).sum(0)
    alphas = (alphas + likely * (apart * rest).sum(1, keepdim=True) / (spread + noise)).clamp_(min=0)
    return alphas / alphas.sum(0)


def _by_strands(alphas: Tensor, colours: Tensor, pixels: Tensor) -> Tensor:
    """Where colour leaves the hair's border soft, it is drawn in the picture's own strands, or it looks airbrushed."""
    hair = alphas[_HAIR]
    rows, columns = (places := ((hair[0] - 0.5).abs() < 0.5 - LEAST_SHARE).nonzero()).T
    mixed, colours = alphas[..., rows, columns], colours[..., rows, columns]
    apart = (colours[_HAIR] - (mixed * colours).sum(0)) / (1 - mixed[_HAIR])
    # Unless hair is clearly the lighter of the two, its strands are the dark ones.
    way = (2 * (apart.mean(0) / COLOUR_NOISE - 1)).tanh()
    unsure = torch.exp(-apart.square().sum(0) / (TEXTURE * COLOUR_NOISE) ** 2)
    strands = strands_at(places + 0.5, pixels.mean(1, keepdim=True), hair[None])
    mixed[_HAIR] *= (2 * unsure * way * strands).exp()
    alphas[..., rows, columns] = mixed / mixed.sum(0)
    return alphas
