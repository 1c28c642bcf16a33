import pytest
import torch

from dgpst import Amounts, InputError
from dgpst.imaging.drawings import how_drawn
from dgpst.imaging.finish import finish
from dgpst.imaging.histograms import matched, quantiles
from dgpst.imaging.images import hide, resize
from dgpst.imaging.patches import Sheet, relaid
from dgpst.imaging.smoothing import box
from dgpst.regions.close_up import CloseUp


def noise(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0))


def halves(size, turned=False):
    left = (torch.arange(size) < size / 2).float().expand(1, 1, size, size)
    both = torch.cat([left, 1 - left], dim=1)
    return both.mT if turned else both


def test_each_area_gets_its_own_distribution():
    own, other, shares = noise(1, 1, 64, 64), noise(1, 1, 64, 64) ** 3 * 2 + 5 * halves(64)[:, :1], halves(64)
    wanted = quantiles(other, shares)
    torch.testing.assert_close(quantiles(matched(own, shares, wanted, 100), shares), wanted, atol=0.02, rtol=0)
    assert matched(own, shares, wanted, steepest=0.5)[..., :32].std() < 0.51 * own.std()


@pytest.mark.parametrize("scale", [1, 2])
def test_patches_come_from_their_own_group_at_the_sources_own_fineness(scale):
    texture = 20 * noise(1, 1, 96 * scale, 96 * scale)
    lab = torch.cat([40 + texture, 30 * halves(96 * scale)], dim=1)
    source = Sheet(lab, torch.zeros(1, 1, 1, 1), (box(halves(96), 12) > 0.99).float())
    wanted = Sheet(torch.tensor([50.0, 15, 15]).view(1, 3, 1, 1).expand(1, 3, 80, 80), source.layout, halves(80, True))
    result, _ = relaid(wanted, source, torch.full((1, 1, 1, 1), 0.3), scale)
    assert result.shape == (1, 3, 80 * scale, 80 * scale) and result[:, 0].std() > 0.7 * texture.std()
    assert result[:, 1, : 30 * scale].min() > 25 and result[:, 2, 50 * scale :].min() > 25


def test_only_lines_on_paper_are_a_drawing(astronaut, hopper):
    grey = hopper.mean(1, keepdim=True).expand(-1, 3, -1, -1)
    lines = (grey / box(grey, 4).clamp(min=0.01)).clamp(max=1)
    assert how_drawn(lines) == how_drawn(0.75 * lines) == 1
    assert how_drawn(grey) == how_drawn(astronaut) == how_drawn(0.3 * lines) == 0
    window = torch.zeros_like(grey[:, :1])
    window[..., 60:400, 150:380] = 1
    assert [how_drawn(hide(torch.cat([x, window], dim=1))) for x in (lines, grey)] == [1, 0]


class TestTheFinishWithAMedium:
    @pytest.fixture
    def sketch(self, astronaut):
        return resize(astronaut, (256, 256)) * 0.5 + 0.4 * (torch.arange(256) // 2 % 2)

    def test_lets_the_styled_pictures_lines_through_inside_the_mask(self, astronaut, sketch):
        mask = halves(512)[:, :1]
        without, result = (finish(astronaut, sketch, Amounts(medium=g), mask) for g in (0, 1))
        lost, kept = ((x - resize(sketch, (512, 512)))[..., :250].abs().mean() for x in (without, result))
        assert kept < 0.02 and lost > 0.1 and torch.equal(result[..., 256:], astronaut[..., 256:])

    def test_refuses_a_close_up(self, astronaut, sketch):
        with pytest.raises(InputError, match="whole_frame"):
            CloseUp((0, 0.5, 0, 0.5)).finish(astronaut, sketch, Amounts(medium=1))
