"""Lays a picture anew, from patches of another.

From coarse to fine, each patch is the nearest of its group's candidates, by an exact search: one matrix product.
"""

import math
from dataclasses import dataclass
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import Size, at_places, resample, scaled, size_of
from .smoothing import box

STEP = 5
"""Pixels from one patch to the next. A patch is twice as wide."""
FREQUENCIES = 6
"""Patches are compared by the cosines whose two frequencies sum to less than this, and by their mean chroma."""
CHROMA_WEIGHT = 0.3
SEARCHES = (1, 2, 2, 1)
"""At each size, of which the next is twice as large."""
CANDIDATES = 12_000
"""For each group, spread evenly. A winner is then shifted to fit."""
LOYALTY = 0.2
"""A patch that continues a coarser one counts as this plus `guided` times as far, so strokes stay whole."""
CHANCE = 10.0
"""Where little guides it, a patch is one of the nearest by lot, or the same would repeat like wallpaper."""
_BLOCK, _ROWS = 128, 128


@dataclass(frozen=True)
class Sheet:
    """All cover the same frame, each at its own size."""

    lab: Tensor
    layout: Tensor
    """What else two patches should share, in steps of Lab."""
    groups: Tensor
    """A wanted patch is of the group that is greatest at its centre. One of the source serves those above a half."""


def relaid(wanted: Sheet, source: Sheet, guided: Tensor, scale: float) -> Tensor:
    """The wanted picture's Lab in the source's marks. The source, and so the result, is `scale` times as fine.

    `guided` says how far a patch is to look like the wanted picture, and not like what its neighbours have laid.
    """
    search, offsets = _searched(wanted, source, guided, scale, len(SEARCHES) - 1, 1.0)
    return _crisp(search, source.lab, offsets, scaled(size_of(wanted.lab), scale), round(STEP * scale))


def _searched(
    wanted: Sheet, source: Sheet, guided: Tensor, scale: float, level: int, zoom: float
) -> tuple["_Search", Tensor]:
    """And the offsets that it found, starting from those of the next coarser level."""
    coarser = _searched(wanted, source, guided, scale, level - 1, zoom / 2)[1] if level else None
    goal, stock = _shrunk(wanted.lab, zoom), _shrunk(source.lab, zoom / scale)
    search, pull = _Search(wanted, size_of(goal), source, stock, guided), resample(guided, size_of(goal))
    inherited = None if coarser is None else search.inherited(coarser)
    offsets = search(goal, None) if inherited is None else inherited
    for _ in range(SEARCHES[level]):
        offsets = search(search.laid(stock, offsets, size_of(goal)).lerp(goal, pull), inherited)
    return search, offsets


def _shrunk(lab: Tensor, scale: float) -> Tensor:
    height, width = scaled(size_of(lab), scale)
    return resample(lab, (max(2 * STEP, height), max(2 * STEP, width)))


def _crisp(search: "_Search", lab: Tensor, offsets: Tensor, size: Size, step: int) -> Tensor:
    """Blending fades the finest marks, and this gives them back their strength."""
    detail = lab[:, :1] - box(lab[:, :1], step // 2)
    lab, detail, energy = search.laid(torch.cat([lab, detail, detail.square()], dim=1), offsets, size).split(
        [3, 1, 1], 1
    )
    whole, left = box(resample(torch.cat([energy, detail.square()], 1), scaled(size, 1 / step)), 1).chunk(2, dim=1)
    lab[:, :1] += detail * resample(((whole + 0.01) / (left + 0.01)).sqrt().clamp(max=2) - 1, size)
    return lab


class _Search:
    """At one size. Places are rows and columns of top left corners; an offset leads from ours to the source's."""

    def __init__(self, wanted: Sheet, size: Size, source: Sheet, stock: Tensor, guided: Tensor) -> None:
        self._size, self._room, self._source = size, size_of(stock), source
        self._grid = math.ceil(size[0] / STEP) + 1, math.ceil(size[1] / STEP) + 1
        self._places = _lattice(self._grid, stock) * STEP - STEP
        self._last = self._places.new_tensor(self._room) - 2 * STEP
        self._waves, self._light = _waves().to(stock), _windows(stock[0, 0])
        self._chroma = CHROMA_WEIGHT * box(stock[:, 1:], STEP - 1)
        self._layout, self._group = (
            self._read(wanted.layout, self._places, size),
            self._read(wanted.groups, self._places, size).argmax(1),
        )
        self._loyalty = LOYALTY + self._read(guided, self._places, size)[:, 0]
        spread = _spread(self._last, 16 * CANDIDATES)
        serves = self._read(source.groups, spread, self._room) > 0.5
        self._candidates = {}
        for group in self._group.unique().tolist():
            places = (spread[serves[:, group]] if serves[:, group].any() else spread)[:CANDIDATES]
            self._candidates[group] = places, torch.cat([self._shapes(places), self._rest(places)], dim=1)

    def inherited(self, coarser: Tensor) -> Tensor:
        """The offsets of a search at half this size, for this one."""
        rows, columns = (
            ((torch.arange(n) + 1) // 2).clamp(max=m - 1) for n, m in zip(self._grid, coarser.shape[:2], strict=True)
        )
        return self._offsets(self._inside(self._places + 2 * coarser[rows][:, columns].flatten(0, 1)))

    def __call__(self, lab: Tensor, inherited: Tensor | None) -> Tensor:
        """The offsets of the patches that come nearest to this picture's, as (rows, columns, 2)."""
        bottom, right = (count * STEP - side for count, side in zip(self._grid, self._size, strict=True))
        lab = F.pad(lab, (STEP, right, STEP, bottom), "replicate")
        shapes = _windows(lab[0, 0])[::STEP, ::STEP].reshape(len(self._places), -1) @ self._waves
        chroma = CHROMA_WEIGHT * F.avg_pool2d(lab[:, 1:], 2 * STEP, STEP)[0].flatten(1).T
        rest = torch.cat([chroma, self._layout], dim=1)
        found, asked = self._places.clone(), torch.cat([shapes, rest], dim=1)
        for group, (places, keys) in self._candidates.items():
            ours = (self._group == group).nonzero()[:, 0]
            found[ours] = places[_nearest(asked[ours], keys, CHANCE * (1 - self._loyalty[ours]).clamp(min=0) ** 2)]
        found, cost = self._shifted(found, shapes, rest)
        if inherited is not None:
            kept, kept_cost = self._shifted(self._places + inherited.flatten(0, 1), shapes, rest)
            serves = self._read(self._source.groups, kept, self._room).gather(1, self._group[:, None]) > 0.5
            found = torch.where(serves & (self._loyalty * kept_cost < cost)[:, None], kept, found)
        return self._offsets(found)

    def laid(self, stock: Tensor, offsets: Tensor, size: Size) -> Tensor:
        """At any size, from the source at the same scale. Each pixel is a blend of the four patches over it."""
        rows, columns = ((torch.arange(n).to(stock) + 0.5) * m / n for n, m in zip(size, self._size, strict=True))
        (height, width), total = size_of(stock), stock.new_zeros(stock.shape[1], size[0] * size[1])
        for down, across in product((0, 1), repeat=2):
            row, column = (rows // STEP).long() + down, (columns // STEP).long() + across
            y, x = (offsets[..., axis].to(stock).index_select(0, row).index_select(1, column) for axis in (0, 1))
            y = y.add_(rows[:, None]).mul_(height / self._room[0]).long().clamp_(0, height - 1)
            x = x.add_(columns).mul_(width / self._room[1]).long().clamp_(0, width - 1)
            numbers, weight = (
                x.add_(y, alpha=width).flatten(),
                _fade(rows / STEP - row).outer(_fade(columns / STEP - column)),
            )
            for plane, source in zip(total, stock[0].flatten(1), strict=True):
                plane.addcmul_(source.index_select(0, numbers), weight.flatten())
        return total.view(1, -1, *size)

    def _shifted(self, places: Tensor, shapes: Tensor, rest: Tensor) -> tuple[Tensor, Tensor]:
        """The best within a pixel of each, and its squared distance."""
        near = self._inside(places + (_lattice((3, 3), places) - 1)[:, None])
        cost, best = torch.stack([(self._shapes(one) - shapes).square_().sum(1) for one in near]).min(0)
        return near[best, torch.arange(len(best), device=best.device)], cost + (
            self._rest(places) - rest
        ).square_().sum(1)

    def _shapes(self, places: Tensor) -> Tensor:
        return self._light[places[:, 0], places[:, 1]].flatten(1) @ self._waves

    def _rest(self, places: Tensor) -> Tensor:
        return torch.cat([self._read(x, places, self._room) for x in (self._chroma, self._source.layout)], dim=1)

    @staticmethod
    def _read(values: Tensor, places: Tensor, size: Size) -> Tensor:
        """A row for the centre of each patch."""
        return at_places(values, (places + STEP).to(values), size)[0].T

    def _inside(self, places: Tensor) -> Tensor:
        return places.clamp(min=0).minimum(self._last)

    def _offsets(self, places: Tensor) -> Tensor:
        return (places - self._places).unflatten(0, self._grid)


def _lattice(size: Size, like: Tensor) -> Tensor:
    return torch.cartesian_prod(*(torch.arange(side, device=like.device) for side in size))


def _spread(last: Tensor, most: int) -> Tensor:
    """Places up to this one, of which any first few are evenly spread too (Roberts' R2 sequence)."""
    sides = (last + 1).cpu()
    steps = torch.arange(min(most, int(sides.prod())), dtype=torch.float64)[:, None]
    return ((steps * steps.new_tensor([0.7548776662466927, 0.5698402909980532])).frac() * sides).long().to(last.device)


def _windows(plane: Tensor) -> Tensor:
    return plane.unfold(0, 2 * STEP, 1).unfold(1, 2 * STEP, 1)


def _waves() -> Tensor:
    """From a patch's pixels to its cosines, so scaled that distances are root mean squares."""
    side = torch.arange(2 * STEP)
    waves = F.normalize((side[:, None] * (side + 0.5) * math.pi / len(side)).cos(), dim=1)
    return torch.kron(waves, waves)[(side[:, None] + side).flatten() < FREQUENCIES].T / len(side)


def _nearest(asked: Tensor, keys: Tensor, chance: Tensor) -> Tensor:
    """The number of each row's nearest key. Each block of keys counts as further, by a random share of `chance`."""
    centre, count, blocks = keys.mean(0), len(keys), math.ceil(len(keys) / _BLOCK)
    asked, keys = F.pad(asked - centre, (0, 1), value=1), keys - centre
    keys = torch.cat([-2 * keys, keys.square().sum(1, keepdim=True)], dim=1)
    keys = keys[torch.arange(blocks * _BLOCK, device=keys.device) % count].T.contiguous()
    luck = 1 + chance[:, None] * torch.rand(len(asked), blocks, generator=torch.Generator().manual_seed(0)).to(asked)
    found, rows = [], _ROWS if asked.is_cpu else 64 * _ROWS
    for some, factors in zip(asked.split(rows), luck.split(rows), strict=True):
        # Finding the least is several times as fast as finding where it is.
        distances = (some @ keys).unflatten(1, (blocks, _BLOCK))
        block = ((distances.amin(2) + some.square().sum(1, keepdim=True)) * factors).argmin(1)
        found.append(block * _BLOCK + distances[torch.arange(len(some), device=some.device), block].argmin(1))
    return torch.cat(found) % count


def _fade(distance: Tensor) -> Tensor:
    share = 1 - distance.abs()
    return share * share * (3 - 2 * share)
