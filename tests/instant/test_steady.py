"""Steady mode, on the real DINOv2."""

import pytest
import torch

from support import cie76

pytestmark = pytest.mark.slow
STEP, SIDE = 3, 320


def pan(picture, count):
    return torch.cat([picture[..., :SIDE, 40 + STEP * n : 40 + STEP * n + SIDE] for n in range(count)])


def flicker(frames):
    return cie76(frames[1:, ..., :-STEP], frames[:-1, ..., STEP:])


def test_a_point_keeps_its_colour_through_a_pan(engine, astronaut, hopper):
    frames = pan(astronaut, 8)
    steady, plain = (engine.transfer(frames, hopper, steady=steady) for steady in (True, False))
    print(f"flicker: {flicker(steady).mean():.2f}; plain {flicker(plain).mean():.2f}")
    assert flicker(steady).mean((1, 2)).max() < min(1, flicker(plain).mean() / 2)
    assert cie76(steady, plain).mean() < 0.2 * cie76(frames, plain).mean()


@pytest.mark.parametrize("end", [0.0, 1.0])
def test_a_fade_survives(engine, astronaut, hopper, end):
    shares = torch.tensor([1.0, 0.8, 0.4, 0, 0.3, 0.7, 1]).view(-1, 1, 1, 1)
    frames = pan(astronaut, 1).lerp(torch.tensor(end), shares)
    result = engine.transfer(frames, hopper, steady=True)
    assert cie76(result, engine.transfer(frames[3:4], hopper).lerp(torch.tensor(end), shares)).mean((1, 2)).max() < 1
    assert torch.equal(result[[0, -1]], frames[[0, -1]])


def test_a_cut_starts_afresh(engine, astronaut, hopper, tanguy):
    after = pan(hopper, 2)
    result = engine.transfer(torch.cat([pan(astronaut, 2), after]), tanguy, steady=True)
    assert torch.equal(result[2:], engine.transfer(after, tanguy, steady=True))


def test_one_styled_keyframe_styles_the_clip(engine, astronaut, hopper):
    frames, wanted = pan(astronaut, 4), pan(engine.transfer(astronaut, hopper), 4)
    result = engine.transfer(frames, wanted[:1], steady=True)
    assert cie76(result, wanted).mean() < 0.15 * cie76(frames, wanted).mean()
