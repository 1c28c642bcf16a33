"""Solves lines of values in which each is pulled towards its own start, and by springs towards its two neighbours."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Solver = Callable[[Tensor], Tensor]
"""From (channels, lines, length) to the same."""


def chain_solver(springs: Tensor) -> Solver:
    """`springs` is (lines, length - 1). A CPU is fastest going along each line, and a card taking all at once."""
    return (_in_turn if springs.is_cpu else _at_once)(F.pad(springs, (0, 1)))


def _in_turn(after: Tensor) -> Solver:
    """By elimination along all the lines together."""
    after = after.T.contiguous()
    # Each pivot is kept as what it has beyond its spring, so that nothing is subtracted.
    own, shares = torch.ones_like(after), torch.empty_like(after)
    owns, passed = own.unbind(), shares.unbind()
    for place, spring in enumerate(after.unbind()[:-1]):
        torch.div(spring, spring + owns[place], out=passed[place])
        owns[place + 1].addcmul_(passed[place], owns[place])
    pivots = (own + after)[:, None]

    def solve(values: Tensor) -> Tensor:
        solved = values.permute(2, 0, 1).clone(memory_format=torch.contiguous_format)
        steps = list(zip(solved.unbind(), solved[1:].unbind(), passed, strict=False))
        for earlier, later, share in steps:
            later.addcmul_(earlier, share)
        solved /= pivots
        for earlier, later, share in reversed(steps):
            earlier.addcmul_(later, share)
        return solved.permute(1, 2, 0)

    return solve


def _at_once(after: Tensor) -> Solver:
    """By cyclic reduction: each round ties every value to those twice as far away, until it is tied to none."""
    length = after.shape[1]
    # Each value's own pull, and its springs before and after. Their sum is the diagonal, so nothing is subtracted.
    own, springs, rounds = torch.ones_like(after), torch.stack([after.roll(1, 1), after]), []

    def beside(values: Tensor, reach: int) -> Tensor:
        """What lies this far before and after each value, as a new first axis."""
        return F.pad(values, (reach, reach)).unfold(-1, length, 2 * reach).movedim(-2, 0)

    for reach in (1 << power for power in range((length - 1).bit_length())):
        shares = springs * beside((own + springs.sum(0)).reciprocal(), reach)
        own = own + (shares * beside(own, reach)).sum(0)
        springs = shares * beside(springs, reach).diagonal().movedim(-1, 0)
        rounds.append((reach, shares))

    def solve(values: Tensor) -> Tensor:
        for reach, shares in rounds:
            before, behind = beside(values, reach)
            values = values.addcmul(before, shares[0]).addcmul_(behind, shares[1])
        return values / own

    return solve
