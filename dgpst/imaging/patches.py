"""Lays a picture anew, from patches of another.

From coarse to fine, each patch is the nearest of its group's candidates, by an exact search: one matrix product.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from .images import Size, at_places, lattice, resample, scaled, size_of
from .smoothing import blurred, box

LEVELS = ((1 / 8, 5, 1), (1 / 4, 5, 2), (1 / 2, 5, 2), (1, 5, 1), (1, 3, 1))
"""The picture's size, the step from one patch to the next, and how often it is searched. A patch is two steps wide."""
WIDEST_STEP = max(step for _, step, _ in LEVELS)
FREQUENCIES = 6
"""Patches are compared by the cosines whose two frequencies sum to less than this, and by their mean chroma."""
CHROMA_WEIGHT = 0.3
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


def relaid(wanted: Sheet, source: Sheet, guided: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """The wanted picture's Lab in the source's marks, which are `scale` times as fine; and in its broad colours alone.

    `guided` says how far a patch is to look like the wanted picture, and not like what its neighbours have laid.
    """
    search = _searched(wanted, source, guided, scale, len(LEVELS) - 1)
    size, step = scaled(size_of(wanted.lab), scale), round(WIDEST_STEP * scale)
    # Blending fades the finest marks, and this gives them back their strength.
    detail = source.lab[:, :1] - box(source.lab[:, :1], step // 2)
    lab, detail, energy = search.laid(torch.cat([source.lab, detail, detail.square()], 1), size).split([3, 1, 1], 1)
    whole, left = box(resample(torch.cat([energy, detail.square()], 1), scaled(size, 1 / step)), 1).chunk(2, dim=1)
    lab[:, :1] += detail * resample(((whole + 0.01) / (left + 0.01)).sqrt().clamp(max=2) - 1, size)
    return lab, search.laid(blurred(_shrunk(source.lab, 1 / scale), WIDEST_STEP), size_of(wanted.lab))


def _searched(wanted: Sheet, source: Sheet, guided: Tensor, scale: float, level: int) -> "_Search":
    zoom, step, searches = LEVELS[level]
    coarser = _searched(wanted, source, guided, scale, level - 1) if level else None
    goal, stock = _shrunk(wanted.lab, zoom), _shrunk(source.lab, zoom / scale)
    search = _Search(replace(wanted, lab=goal), replace(source, lab=stock), guided, step, coarser)
    for _ in range(searches):
        search.improve(search.laid(stock, size_of(goal)).lerp(goal, resample(guided, size_of(goal))))
    return search


def _shrunk(lab: Tensor, scale: float) -> Tensor:
    height, width = scaled(size_of(lab), scale)
    return resample(lab, (max(2 * WIDEST_STEP, height), max(2 * WIDEST_STEP, width)))


class _Search:
    """At one level. Places are the rows and columns of patches' top left corners."""

    def __init__(self, wanted: Sheet, source: Sheet, guided: Tensor, step: int, coarser: "_Search | None") -> None:
        self._size, self._room, self._source, self._step = size_of(wanted.lab), size_of(source.lab), source, step
        self._grid = math.ceil(self._size[0] / step) + 1, math.ceil(self._size[1] / step) + 1
        self._places = lattice(self._grid, guided) * step - step
        self._last = self._places.new_tensor(self._room) - 2 * step
        self._waves, self._light = _waves(2 * step).to(guided), self._windows(source.lab)
        self._chroma = CHROMA_WEIGHT * box(source.lab[:, 1:], step - 1)
        self._layout = self._read(wanted.layout, self._places, self._size)
        self._group = self._read(wanted.groups, self._places, self._size).argmax(1)
        self._loyalty = LOYALTY + self._read(guided, self._places, self._size)[:, 0]
        # Small patches are for lines. Elsewhere they would chop strokes to grain.
        self._loyalty **= 1 if step == WIDEST_STEP else 3
        spread = _spread(self._last, 16 * CANDIDATES)
        serves = self._read(source.groups, spread, self._room) > 0.5
        self._candidates: dict[int, tuple[Tensor, Tensor]] = {}
        for group in self._group.unique().tolist():
            places = (spread[serves[:, group]] if serves[:, group].any() else spread)[:CANDIDATES]
            self._candidates[group] = places, torch.cat([self._shapes(places), self._rest(places)], dim=1)
        self._inherited = None if coarser is None else self._continuing(coarser)
        if self._inherited is None:
            self.improve(wanted.lab)
        else:
            self._found = self._inherited

    def improve(self, lab: Tensor) -> None:
        """Finds the patches that come nearest to this picture's."""
        step = self._step
        bottom, right = (count * step - side for count, side in zip(self._grid, self._size, strict=True))
        lab = F.pad(lab, (step, right, step, bottom), "replicate")
        shapes = self._windows(lab)[::step, ::step].reshape(len(self._places), -1) @ self._waves
        chroma = CHROMA_WEIGHT * F.avg_pool2d(lab[:, 1:], 2 * step, step)[0].flatten(1).T
        rest = torch.cat([chroma, self._layout], dim=1)
        found, asked = self._places.clone(), torch.cat([shapes, rest], dim=1)
        for group, (places, keys) in self._candidates.items():
            ours = (self._group == group).nonzero()[:, 0]
            found[ours] = places[_nearest(asked[ours], keys, CHANCE * (1 - self._loyalty[ours]).clamp(min=0) ** 2)]
        self._found, cost = self._shifted(found, shapes, rest)
        if self._inherited is not None:
            kept, kept_cost = self._shifted(self._inherited, shapes, rest)
            serves = self._read(self._source.groups, kept, self._room).gather(1, self._group[:, None]) > 0.5
            self._found = torch.where(serves & (self._loyalty * kept_cost < cost)[:, None], kept, self._found)

    def laid(self, stock: Tensor, size: Size) -> Tensor:
        """At any size, from the source at the same scale. Each pixel is a blend of the four patches over it."""
        rows, columns = ((torch.arange(n).to(stock) + 0.5) * m / n for n, m in zip(size, self._size, strict=True))
        (height, width), total = size_of(stock), stock.new_zeros(stock.shape[1], size[0] * size[1])
        offsets = self._offsets().to(stock)
        for down, across in product((0, 1), repeat=2):
            row, column = (rows / self._step).long() + down, (columns / self._step).long() + across
            y, x = (offsets[..., axis].index_select(0, row).index_select(1, column) for axis in (0, 1))
            y = y.add_(rows[:, None]).mul_(height / self._room[0]).long().clamp_(0, height - 1)
            x = x.add_(columns).mul_(width / self._room[1]).long().clamp_(0, width - 1)
            numbers = x.add_(y, alpha=width).flatten()
            weight = _fade(rows / self._step - row).outer(_fade(columns / self._step - column)).flatten()
            for plane, source in zip(total, stock[0].flatten(1), strict=True):
                plane.addcmul_(source.index_select(0, numbers), weight)
        return total.view(1, -1, *size)

    def _continuing(self, coarser: "_Search") -> Tensor:
        """The places that show what the coarser level has laid."""
        zoom = self._places.new_tensor(self._size) / self._places.new_tensor(coarser._size)
        nearest = ((self._places + self._step) / zoom / coarser._step).round().long()
        rows, columns = nearest.minimum(nearest.new_tensor(coarser._grid) - 1).T
        return self._inside(self._places + (coarser._offsets()[rows, columns] * zoom).round().long())

    def _offsets(self) -> Tensor:
        return (self._found - self._places).unflatten(0, self._grid)

    def _shifted(self, places: Tensor, shapes: Tensor, rest: Tensor) -> tuple[Tensor, Tensor]:
        """The best within a pixel of each, and its squared distance."""
        near = self._inside(places + (lattice((3, 3), places) - 1)[:, None])
        cost, best = torch.stack([(self._shapes(one) - shapes).square_().sum(1) for one in near]).min(0)
        cost += (self._rest(places) - rest).square_().sum(1)
        return near[best, torch.arange(len(best), device=best.device)], cost

    def _shapes(self, places: Tensor) -> Tensor:
        return self._light[places[:, 0], places[:, 1]].flatten(1) @ self._waves

    def _rest(self, places: Tensor) -> Tensor:
        return torch.cat([self._read(x, places, self._room) for x in (self._chroma, self._source.layout)], dim=1)

    def _read(self, values: Tensor, places: Tensor, size: Size) -> Tensor:
        """A row for the centre of each patch."""
        return at_places(values, (places + self._step).to(values), size)[0].T

    def _windows(self, lab: Tensor) -> Tensor:
        return lab[0, 0].unfold(0, 2 * self._step, 1).unfold(1, 2 * self._step, 1)

    def _inside(self, places: Tensor) -> Tensor:
        return places.clamp(min=0).minimum(self._last)


def _spread(last: Tensor, most: int) -> Tensor:
    """Places up to this one, of which any first few are evenly spread too (Roberts' R2 sequence)."""
    sides = (last + 1).cpu()
    steps = torch.arange(min(most, int(sides.prod())), dtype=torch.float64)[:, None]
    return ((steps * steps.new_tensor([0.7548776662466927, 0.5698402909980532])).frac() * sides).long().to(last.device)


def _waves(width: int) -> Tensor:
    """From a patch's pixels to its cosines, so scaled that distances are root mean squares."""
    side = torch.arange(width)
    waves = F.normalize((side[:, None] * (side + 0.5) * math.pi / width).cos(), dim=1)
    return torch.kron(waves, waves)[(side[:, None] + side).flatten() < FREQUENCIES].T / width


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
