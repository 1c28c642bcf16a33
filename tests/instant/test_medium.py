"""The reference's own marks, and colouring a drawing. On the real DINOv2."""

import pytest
import torch
import torch.nn.functional as F

from dgpst import Amounts, InputError, read_picture, write_picture
from dgpst.cli import engines, main
from dgpst.imaging.colour import to_lab
from dgpst.imaging.images import resize
from dgpst.imaging.smoothing import box

from support import cie76, exemplar_mask
from support.locations import ROOT

pytestmark = pytest.mark.slow
HEAD = (..., slice(0, 288), slice(80, 368))
MEDIUM = Amounts(medium=1)
PERIOD = 8


@pytest.fixture(scope="module")
def head(astronaut):
    return astronaut[HEAD]


@pytest.fixture(scope="module")
def part(astronaut):
    """Well inside it."""
    return lambda *parts: 1 - F.max_pool2d(1 - exemplar_mask("astronaut", astronaut, *parts)[HEAD], 13, 1, 6)


@pytest.fixture(scope="module")
def hatched(head):
    """The same person, in upright lines."""
    return (head * 0.7 + 0.15 + 0.13 * (torch.arange(288) * 2 * torch.pi / PERIOD).sin()).clamp(0, 1)


@pytest.fixture(scope="module")
def repainted(engine, head, hatched):
    return engine.transfer(head, hatched, MEDIUM)


def hatching(image, where, period=PERIOD):
    """How much stronger upright lines of this period are than level ones, in steps of Lab."""
    light, wave = to_lab(image)[:, :1], (torch.arange(2.0 * period) * 2 * torch.pi / period)
    kernels = F.pad(torch.stack([wave.sin(), wave.cos()]), (0, 1))[:, None, None].expand(2, 1, 9, -1) / (9 * period)
    upright, level = (F.conv2d(light, k, padding="same").norm(dim=1, keepdim=True) for k in (kernels, kernels.mT))
    return float(((upright - level) * where).sum() / where.sum())


def test_the_marks_arrive_on_every_surface_and_only_when_asked(engine, head, hatched, repainted, part):
    plain = engine.transfer(head, hatched)
    for name in ("background", "hair", "clothes"):
        own, wanted, found, without = (hatching(x, part(name)) for x in (head, hatched, repainted, plain))
        assert found - own > 0.5 * (wanted - own) and abs(without - own) < 0.15 * (wanted - own), name
    half = engine.transfer(head, hatched, Amounts(medium=0.5))
    assert cie76(half, (plain + repainted) / 2).mean() < 0.4 * cie76(plain, repainted).mean()


def test_it_is_the_same_each_time_and_through_the_command(engine, head, hatched, repainted, tmp_path, monkeypatch):
    torch.manual_seed(1)
    assert torch.equal(engine.transfer(head, hatched, MEDIUM), repainted)
    monkeypatch.setattr(engines.Models, "instant", engine)
    paths = [tmp_path / name for name in ("head.png", "hatched.png", "out.png")]
    write_picture(paths[0], head), write_picture(paths[1], hatched)
    assert main(["transfer", *map(str, paths[:2]), "-o", str(paths[2]), "--medium", "1"]) == 0
    assert (read_picture(paths[2]).pixels - engine.transfer(*paths[:2], MEDIUM)).abs().max() < 1 / 255


def test_marks_keep_their_size_beside_the_face_and_eyes_stay_sharp(engine, head, hatched, part):
    large = resize(head, (576, 576))
    eyes = engine.mask(large, ["irises", "whites", "teeth"]) > 0.8
    fine = 0.04 * (-1) ** (torch.arange(576) + torch.arange(576)[:, None])
    result, behind = (
        engine.transfer((large + fine).clamp(0, 1), hatched, MEDIUM),
        resize(part("background"), (576, 576)),
    )
    assert hatching(result, behind, 2 * PERIOD) > 4 * max(0.5, hatching(result, behind))
    left = box((result - box(result, 1)).mean(1, keepdim=True) * fine / 0.04**2, 1)
    assert left[eyes].mean() > 0.4 and left[behind > 0.99].abs().mean() < 0.15


def test_a_signature_and_the_references_eyes_stay_out_of_the_backdrop(engine, head, part):
    behind = F.max_pool2d(part("background"), 13, 1, 6)
    paper = head.lerp(torch.tensor(0.85), behind)
    signed = paper.clone()
    signed[..., 20:40, 235:275:3] = torch.tensor([0.0, 0.0, 0.8]).view(3, 1, 1)
    result = engine.transfer(head, signed, MEDIUM)
    inside = 1 - F.max_pool2d(1 - part("background"), 9, 1, 4)
    assert cie76(result, torch.full_like(result, 0.85))[inside[0] == 1].quantile(0.99) < 8


def test_a_comic_gives_flat_skin_with_lines_of_ink(engine, head, part):
    face = F.max_pool2d(part("skin", "eyes", "brows", "lips", "mouth", "neck"), 13, 1, 6)
    ink = (box(head, 3) - box(head, 1)).mean(1, keepdim=True) > 0.025
    comic = head.lerp(torch.tensor([0.95, 0.75, 0.65]).view(3, 1, 1) * ~ink, face)
    result, plain = (to_lab(engine.transfer(head, comic, amounts))[:, :1] for amounts in (MEDIUM, Amounts()))
    flat, shaded = ((x - box(x, 2))[face == 1].abs().median() for x in (result, plain))
    assert flat < 0.6 * shaded and (result[face == 1] < 35).float().mean() > 0.02


def test_masks_and_transparency_hold(engine, head, hatched, part):
    alpha = (torch.arange(288) < 240).float().expand(1, 1, 288, 288)
    cut_out, other = (torch.cat([x, alpha], dim=1) for x in (head, head.lerp(1 - head, 1 - alpha)))
    hair = engine.mask(cut_out, "hair")
    result, twin = (engine.transfer(image, hatched, MEDIUM, only="hair") for image in (cut_out, other))
    assert torch.equal(result[:, 3:], alpha) and torch.equal(result * (hair == 0), cut_out * (hair == 0))
    assert hatching(result[:, :3], part("hair")) > hatching(head, part("hair")) + 3
    torch.testing.assert_close(result * alpha, twin * alpha)


def test_marks_alone_leave_the_colours(engine, head, hatched, part):
    blue = (hatched * torch.tensor([0.6, 0.8, 1.0]).view(3, 1, 1)).flip(3)
    result = engine.transfer(head, blue, Amounts(colour=0, light=0, medium=1))
    assert cie76(box(result, 8), box(head, 8)).mean() < 4 and hatching(result, part("background")) > 2


def test_in_a_clip_the_marks_move_with_the_picture(engine, astronaut, tanguy):
    frames = torch.cat([astronaut[..., :256, 90 + 3 * n : 346 + 3 * n] for n in range(3)])
    steady, apart = (engine.transfer(frames, tanguy, MEDIUM, steady=on) for on in (True, False))
    boiling, anew = (cie76(x[1:, :, :, :-3], x[:-1, :, :, 3:]).mean() for x in (steady, apart))
    assert boiling < 0.3 * anew
    assert (steady[2] - box(steady[2:], 1)).std() > 0.8 * (apart[2] - box(apart[2:], 1)).std()


@pytest.mark.parametrize("size", [(1, 1), (7, 300)])
def test_a_picture_smaller_than_a_patch(engine, head, hatched, size):
    for pair in ((resize(head, size), hatched), (head, resize(hatched, size))):
        result = engine.transfer(*pair, MEDIUM)
        assert result.shape == pair[0].shape and 0 <= result.min() <= result.max() <= 1


def test_an_analysis_has_no_marks_to_lend(engine, head):
    with pytest.raises(InputError, match="give the picture"):
        engine.transfer(head, engine.analyse(head), MEDIUM)


def test_a_drawing_keeps_its_lines_and_its_paper_and_gets_colour(engine, astronaut):
    drawing = read_picture(ROOT / "pictures/dgpst_grace_hopper_sketch.jpg").pixels
    result = engine.transfer(drawing, astronaut, Amounts(light=0))
    moved, light = cie76(result, drawing)[None], to_lab(drawing)[:, :1]
    skin, behind = (exemplar_mask("grace_hopper", drawing, name) for name in ("skin", "background"))
    _, red, yellow = to_lab(result)[0][:, ((skin == 1) & (light > 90))[0, 0]].mean(1)
    assert red > 6 and red < yellow < 3 * red
    assert moved[light < 25].mean() < 1 and moved[box(behind, 12) == 1].quantile(0.9) < 1
