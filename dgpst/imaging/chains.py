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
    """By LAPACK. The missing spring at the end of each line lets all of them make one system."""
    from scipy.linalg import lapack

    after = after.flatten()
    factors = lapack.spttrf((1 + after + after.roll(1)).numpy(), (-after[:-1]).numpy())[:2]  # pyright: ignore[reportAttributeAccessIssue]

    def solve(values: Tensor) -> Tensor:
        solved, _ = lapack.spttrs(*factors, values.flatten(1).numpy().T)  # pyright: ignore[reportAttributeAccessIssue]
        return torch.from_numpy(solved.T).view(values.shape)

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
