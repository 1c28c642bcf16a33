"""Steady mode, on the real DINOv2."""

import pytest
import torch
import torch.nn.functional as F

from dgpst import InstantEngine
from dgpst.imaging.colour import to_lab
from dgpst.imaging.images import resize
from dgpst.models import dino

from support import cie76, exemplar_mask

pytestmark = pytest.mark.slow
STEP, SIDE = 2, 160


@pytest.fixture(scope="module")
def style(engine, hopper):
    """With a quarter of the usual patches, for speed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dino, "CELLS", 256)
        own = InstantEngine(engine.finder)
        yield lambda frames, reference=hopper, **options: own.transfer(
            frames, reference, **{"steady": True, "size": 256} | options
        )


@pytest.fixture(scope="module")
def scene(astronaut):
    return resize(astronaut, (256, 256))[..., :SIDE, :]


@pytest.fixture(scope="module")
def still(scene):
    return scene[..., 30 : 30 + SIDE]


def pan(picture, count, step=STEP, start=20):
    return torch.cat([picture[..., start + step * n : start + step * n + SIDE] for n in range(count)])


def light(frames):
    return to_lab(frames)[:, 0].mean((1, 2))


def faded(picture, shares, end=0.0):
    return torch.tensor(end).expand_as(picture).lerp(picture, torch.as_tensor(shares).view(-1, 1, 1, 1))


def test_a_point_keeps_its_colour_through_a_pan(style, scene):
    frames = pan(scene, 8)
    steady, plain = (style(frames, steady=steady) for steady in (True, False))
    flicker, own = (cie76(x[1:, ..., :-STEP], x[:-1, ..., STEP:]) for x in (steady, plain))
    assert flicker.mean((1, 2)).max() < min(1, own.mean() / 2)
    assert cie76(steady, plain).mean() < 0.2 * cie76(frames, plain).mean()


@pytest.mark.parametrize("end", [0.0, 1.0])
def test_a_fade_survives(style, still, end):
    shares = [0, 0.2, 0.6, 1, 0.7, 0.3, 0]
    frames = faded(still, shares, end)
    result = style(frames)
    assert cie76(result, faded(style(still), shares, end)).mean((1, 2)).max() < 1
    assert torch.equal(result[[0, -1]], frames[[0, -1]])


def test_a_fade_of_300_frames_in_8_bits_survives(style, still):
    shares = torch.linspace(1, 0, 300)
    result = style((faded(still, shares) * 255).round() / 255)
    assert cie76(result, faded(style(still), shares)).mean((1, 2)).max() < 2


def test_a_fade_under_a_watermark_ends_in_black(style, still):
    shares = torch.linspace(1, -0.3, 14).clamp(min=0)
    frames = faded(still, shares)
    frames[..., 140:152, 120:150:2] = 1
    result = style(frames)
    assert (light(result)[1:] <= light(result)[:-1] + 0.1).all() and cie76(result[-3:], frames[-3:]).mean() < 1
    assert (light(result[..., :130, :]) - light(faded(result[:1, :, :130], shares))).abs().max() < 2


@pytest.mark.parametrize("flash", [lambda x: (2.5 * x).clamp(max=1), lambda x: 0.8 + 0.2 * x], ids=["gain", "veil"])
def test_a_flash_passes_through_and_leaves_its_shot_alone(style, still, flash):
    frames = still.repeat(9, 1, 1, 1)
    frames[4] = flash(still)
    result = style(frames)
    assert cie76(result[[0, 3, 5, 8]], style(still).expand(4, -1, -1, -1)).max() < 2
    assert light(result)[4] > light(result)[3] + 15


@pytest.mark.parametrize(("step", "count"), [(3, 28), (27, 4)], ids=["slow", "fast"])
def test_a_pan_towards_a_light_wall_moves_no_point(style, still, step, count):
    wall = 0.9 + 0.02 * torch.rand(1, 1, SIDE // 8, 12, generator=torch.Generator().manual_seed(0))
    scene = torch.cat([still, resize(wall, (SIDE, 96)).expand(-1, 3, -1, -1)], dim=3)
    result = style(pan(scene, count, step, 0))
    shifts = [step * n for n in range(1, count)]
    moved = [cie76(result[n : n + 1, ..., : SIDE - x], result[:1, ..., x:]).mean() for n, x in enumerate(shifts, 1)]
    assert max(moved) < 2


def test_bars_stay_black_through_a_fade_and_a_title_stays_readable(style, still):
    shot = F.pad(faded(still, [1, 1, 0.5, 0.1]), (0, 0, 24, 24))
    title = torch.zeros_like(shot).repeat(2, 1, 1, 1)
    title[..., 80:120, 20:140] = (torch.arange(120) % 6 < 3).float()
    frames = torch.cat([shot, title])
    result = style(frames)
    assert result[:4, :, :24].max() == result[:4, :, -24:].max() == 0 and cie76(result[4:], title).max() < 1
    assert cie76(result[:1], frames[:1]).mean() > 10


def test_a_person_who_walks_leaves_no_trail_and_the_wall_holds_still(style, astronaut, still):
    figure = resize(1 - exemplar_mask("astronaut", astronaut, "background"), (256, 256))[..., :SIDE, 30 : 30 + SIDE]
    wall = resize(0.5 + 0.2 * torch.rand(1, 3, 8, 16, generator=torch.Generator().manual_seed(0)), (SIDE, 256))
    covers = torch.cat([F.pad(figure, (12 * n, 96 - 12 * n)) for n in range(9)])
    frames = wall.lerp(torch.cat([F.pad(still, (12 * n, 96 - 12 * n)) for n in range(9)]), covers)
    result, near = style(frames), F.max_pool2d(covers, 17, 1, 8)[:, 0] > 0
    never = ~near.any(0)
    assert cie76(result[1:], result[:1].expand(8, -1, -1, -1))[:, never].quantile(0.99) < 2
    left = near[0] & ~near[-1]
    moved = (to_lab(result[-1:]) - to_lab(frames[-1:]))[0, 0]
    assert abs(moved[left].mean() - moved[never].mean()) < 3


def test_the_references_side_light_does_not_change_sides_within_a_shot(style, still):
    across = ((torch.arange(SIDE) - 82) / 12).tanh()
    frames = (still * (0.8 + 0.2 * across * torch.linspace(-0.7, 0.3, 4).view(-1, 1, 1, 1))).clamp(0, 1)
    gel = (still * (0.7 + 0.3 * across * torch.tensor([1.0, 0.5, -0.5]).view(3, 1, 1))).clamp(0, 1)
    sides = []
    for steady in (True, False):
        # A mask for each frame has every frame painted in full.
        cheeks = to_lab(style(frames, gel, steady=steady, content_mask=torch.ones_like(frames[:, :1])))[:, 2, 55:70]
        sides.append((cheeks[..., 66:74].mean((1, 2)) > cheeks[..., 90:98].mean((1, 2))).unique().numel())
    assert sides == [1, 2]


def test_a_grey_look_stays_grey_while_the_cameras_white_drifts(style, still, hopper):
    frames = (still + torch.tensor([0.01, 0, -0.01]).view(3, 1, 1) * torch.arange(5).view(-1, 1, 1, 1)).clamp(0, 1)
    result = style(frames, hopper.mean(1, keepdim=True), content_mask=torch.ones_like(frames[:, :1]))
    assert to_lab(result)[:, 1:].norm(dim=1).mean((1, 2)).max() < 1


def test_a_dissolve_melts_one_shots_result_into_the_others(style, still, hopper, tanguy):
    other = resize(hopper, (200, SIDE))[..., :SIDE, :]
    shares = torch.tensor([0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1]).view(-1, 1, 1, 1)
    result = style(still.lerp(other, shares), tanguy)
    assert cie76(result, style(still, tanguy).lerp(style(other, tanguy), shares)).mean((1, 2)).max() < 1


def test_a_cut_starts_afresh(style, scene, hopper, tanguy):
    after = pan(resize(hopper, (300, 256))[..., :SIDE, :], 2)
    assert torch.equal(style(torch.cat([pan(scene, 2), after]), tanguy)[2:], style(after, tanguy))


def test_one_styled_keyframe_styles_the_clip(style, scene):
    frames, wanted = pan(scene, 4), pan(style(scene), 4)
    assert cie76(style(frames, wanted[:1]), wanted).mean() < 0.15 * cie76(frames, wanted).mean()


def test_chosen_parts_are_followed_between_the_frames_that_are_seen(style, scene, tanguy):
    frames = pan(scene, 5)
    moved = cie76(style(frames, tanguy, only="background"), frames)
    alone = cie76(style(frames[2:3], tanguy, only="background"), frames[2:3])
    assert ((moved[2] > 10) != (alone[0] > 10)).float().mean() < 0.04 and moved[2, 50:70, 80:100].max() == 0
