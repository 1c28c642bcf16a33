"""How often the instant engine makes the CPU wait for the pretend card. `-rP` prints the counts."""

import pytest
import torch

from dgpst import InstantEngine
from dgpst.models import dino

from support.card import GTX_1660
from support.card_driver import plugged_in

pytestmark = pytest.mark.slow


def test_a_pair_and_a_frame_wait_seldom(astronaut, hopper, monkeypatch):
    monkeypatch.setattr(dino, "CELLS", 256)
    head = astronaut[..., :256, 100:356]
    with plugged_in(GTX_1660) as driver:
        finder, counts = InstantEngine.load(device="cuda").finder, []
        # The first makes the constants. In a clip that stands still, only the first frame is painted.
        for frames in (1, 1, 11):
            driver.card.waits.clear()
            InstantEngine(finder).transfer(torch.cat([head] * frames), hopper, size=256, steady=True)
            counts.append(driver.card.waits.total())
    pair, frame = counts[1], (counts[2] - counts[1]) / 10
    print(f"{pair} for a pair, {frame} for a frame between anchors")
    assert 0 < pair < 100 and 0 < frame <= 5
