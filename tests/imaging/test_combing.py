import pytest
import torch

from dgpst.imaging.combing import strands_at

PLACES = torch.cartesian_prod(*[torch.arange(24, 72) + 0.5] * 2)


@pytest.mark.parametrize("slant", [(1, 0), (0, 1), (0.7, 0.7), (0.7, -0.7)])
def test_strands_are_kept_whichever_way_they_run_and_grain_is_not(slant):
    rows, columns = torch.meshgrid(*[torch.arange(96.0)] * 2, indexing="ij")
    waves = ((rows * slant[0] + columns * slant[1]) * 1.2).sin()[None, None]
    grain = torch.randn(waves.shape, generator=torch.Generator().manual_seed(0))
    found, noise = (strands_at(PLACES, 0.5 + 0.05 * x, torch.ones_like(x)) for x in (waves + grain, grain))
    assert torch.corrcoef(torch.stack([found, waves[0, 0, 24:72, 24:72].flatten()]))[0, 1] > 0.85
    assert noise.std() < 0.5 * found.std()
