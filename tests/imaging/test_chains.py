"""Both ways to solve a chain of springs, against a dense solve in double precision."""

import pytest
import torch
import torch.nn.functional as F

from dgpst.imaging import chains

from support import seeded


@pytest.mark.parametrize("way", [chains._in_turn, chains._at_once])
@pytest.mark.parametrize("length", [1, 2, 16, 17, 300])
def test_the_springs_and_each_values_own_pull_balance(way, length):
    springs, values = 1000 * seeded(3, length - 1) ** 8, seeded(2, 3, length, seed=1)
    after = F.pad(springs, (0, 1))
    ties = springs.double().diag_embed(1) + springs.double().diag_embed(-1)
    expected = torch.linalg.solve((1 + ties.sum(2)).diag_embed() - ties, values.double()[..., None])[..., 0]
    assert (way(after)(values) - expected).abs().max() < 1e-4
