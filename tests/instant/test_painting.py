"""What a retoucher would look for in a result, and the choice of what to take. On the real DINOv2."""

import pytest
import torch
import torch.nn.functional as F

from dgpst import Amounts, InputError, read_picture, write_picture
from dgpst.cli import engines, main
from dgpst.imaging.colour import from_lab, from_linear, to_lab, to_linear
from dgpst.instant.grade import Grade
from dgpst.instant.policy import Taking
from dgpst.regions.landmarks import POINTS

from support import cie76, exemplar_mask, mean_lab

HEAD = (..., slice(0, 288), slice(80, 368))
SKIN = ("skin", "ears", "neck", "lips", "brows")


@pytest.fixture(scope="module")
def head(astronaut):
    return astronaut[HEAD]


@pytest.fixture(scope="module")
def part(astronaut):
    return lambda *parts: exemplar_mask("astronaut", astronaut, *parts)[HEAD]


@pytest.fixture(scope="module")
def spot(engine, head):
    """Soft spots on these landmarks."""
    portrait = engine.analyse(head)
    places = portrait.faces[0].landmarks.places * head.shape[2] / portrait.lab.shape[2]
    grid = torch.cartesian_prod(*[torch.arange(288) + 0.5] * 2)

    def spot(radius, *points):
        distance = torch.cdist(grid, places[[POINTS.index(point) for point in points]]).amin(1)
        return torch.exp(-((distance / radius) ** 2)).view(1, 1, 288, 288)

    return spot


def changed(image, mask, *lab):
    return from_lab(to_lab(image) + mask * torch.tensor(lab).view(3, 1, 1))


def lit(image, *gains):
    return from_linear((to_linear(image) * torch.tensor(gains).view(3, 1, 1)).clamp(max=1))


def soft(mask):
    return F.avg_pool2d(mask, 3, 1, 1, count_include_pad=False)


@pytest.mark.slow
class TestANaturalPerson:
    def test_no_old_backdrop_stays_between_strands(self, engine, head, part):
        behind = F.max_pool2d(part("background"), 7, 1, 3)
        near = F.max_pool2d(part("hair"), 15, 1, 7) * behind
        behind = soft(behind) * (1 - 0.7 * near * (torch.arange(288)[:, None] % 7 == 0))
        own = head.lerp(torch.tensor([0.35, 0.25, 0.15]).view(3, 1, 1), near)
        green, dark = (own.lerp(torch.tensor(rgb).view(3, 1, 1), behind) for rgb in ((0.3, 0.6, 0.3), (0.15,) * 3))
        left, before = (cie76(x, dark)[near[0] == 1].mean() for x in (engine.transfer(green, dark.flip(3)), green))
        assert left < 0.07 * before

    def test_only_the_irises_take_eye_colour(self, engine, head):
        irises, whites = (engine.mask(head, name) for name in ("irises", "whites"))
        change = to_lab(engine.transfer(head, changed(head, irises, 5, -30, 0))) - to_lab(head)
        in_irises, in_whites = (change[:, 1:2][mask > 0.7].mean() for mask in (irises, whites))
        assert in_irises < -10 and in_whites > in_irises / 3

    def test_black_clothes_and_hair_keep_their_depth(self, engine, head, part):
        covered = soft(part("hair", "clothes"))
        black, white = head.lerp(head * 0.15, covered), head.lerp(1 - (1 - head) * 0.3, covered)
        result = engine.transfer(black, white)
        for name in ("hair", "clothes"):
            before, after = (to_lab(image)[:, :1][part(name) == 1] for image in (black, result))
            assert before.mean() + 4 < after.mean() < 45 and after.std() > 1.3 * before.std()

    def test_white_clothes_turn_navy_evenly_and_keep_their_folds(self, engine, astronaut):
        suit = exemplar_mask("astronaut", astronaut, "clothes")
        white = astronaut.lerp(0.7 + 0.25 * astronaut.mean(1, keepdim=True), soft(suit))
        navy = astronaut.lerp(white * torch.tensor([0.06, 0.1, 0.18]).view(3, 1, 1), soft(suit))
        inside = F.avg_pool2d(suit, 21, 1, 10)[0, 0] > 0.999
        before, after = (to_lab(x)[0][:, inside] for x in (white, engine.transfer(white, navy.flip(3))))
        assert after[0].median() < 15 and after[2].quantile(0.9) < -5
        assert torch.corrcoef(torch.stack([before[0], after[0]]))[0, 1] > 0.7

    def test_lightened_hair_leaves_no_pale_band_at_the_hairline(self, engine, head, part):
        dark, blond = head.lerp(head * 0.25, soft(part("hair"))), changed(head, part("hair"), 20, 0, 10)
        lift = (to_lab(engine.transfer(dark, blond, only="hair")) - to_lab(dark))[:, :1]
        near, far = (F.max_pool2d(part("skin"), 2 * reach + 1, 1, reach) for reach in (2, 14))
        at_roots, beyond = (lift[(part("hair") * where) == 1].mean() for where in (near, 1 - far))
        assert beyond > 20 and at_roots < 0.6 * beyond

    def test_a_neutral_shine_on_the_references_skin_is_no_blue_cast(self, engine, head, spot):
        shining = (head * 0.8).lerp(torch.tensor(0.97), (2 * spot(9, 10, 50, 280)).clamp(max=1))
        assert Grade.of(engine.analyse(shining)).white[:, 2].min() > -1

    def test_the_neck_follows_its_own_face_and_not_the_references_shadow(self, engine, head, part):
        result = engine.transfer(head, changed(changed(head, part(*SKIN), -12, 5, 0), part("neck"), -30, 0, 0))
        face, neck = (mean_lab(result, part(name)) - mean_lab(head, part(name)) for name in ("skin", "neck"))
        assert face[0] < -8 and (face - neck).norm() < 5

    def test_a_blotch_gives_way_to_a_new_complexion(self, engine, head, part, spot):
        blotch = spot(14, 168) * part("skin")
        blotchy, tanned = changed(head, blotch, 0, -10, 14), changed(head, part(*SKIN), -12, 8, 10).flip(3)
        clean, evened = (mean_lab(engine.transfer(image, tanned), blotch) for image in (head, blotchy))
        assert (evened - clean)[1:].norm() < 0.25 * (mean_lab(blotchy, blotch) - mean_lab(head, blotch))[1:].norm()

    def test_under_a_toned_print_each_tone_has_the_prints_colour(self, engine, head, hopper):
        def split_toned(image):
            light = to_lab(image)[:, :1]
            wave = (light * torch.pi / 50).sin()
            return from_lab(torch.cat([light, 4 * wave, 9 * wave], dim=1))

        result = engine.transfer(head, split_toned(hopper))
        assert cie76(result, split_toned(result)).quantile(0.95) < 2.5

    def test_a_lightened_backdrop_gets_no_grainier(self, engine, head, part):
        behind = part("background")
        grain = 0.01 * torch.randn(behind.shape, generator=torch.Generator().manual_seed(0))
        dark, grey = head.lerp((0.06 + grain).expand_as(head), behind), head.lerp(1 - head * 0.4, behind)
        clear = F.avg_pool2d(behind, 31, 1, 15, count_include_pad=False) == 1
        result = engine.transfer(dark, grey)
        before, after = ((x - soft(x))[:, :1][clear].std() for x in (dark, result))
        assert result[:, :1][clear].mean() > 0.5 and after < 1.3 * before

    def test_a_cast_leaves_a_part_that_the_reference_lacks(self, engine, hopper, astronaut):
        hat = exemplar_mask("grace_hopper", hopper, "hat")
        blue = lit(hopper, 0.45, 0.7, 1.0)
        plain, mended = (mean_lab(engine.transfer(image, astronaut), hat) for image in (hopper, blue))
        assert (mended - plain)[1:].norm() < 0.5 * (mean_lab(blue, hat) - mean_lab(hopper, hat))[1:].norm()

    def test_blond_at_half_light_is_brown_and_not_khaki(self, engine, head, part):
        dark, blond = head.lerp(head * 0.4, soft(part("hair"))), changed(head, part("hair"), 15, 0, 10)
        full, half = (mean_lab(engine.transfer(dark, blond, Amounts(light=g)), part("hair")) for g in (1, 0.5))
        assert half[0] < full[0] - 8 and half[2].atan2(half[1]) < full[2].atan2(full[1]) - 0.05


@pytest.mark.slow
class TestTheFace:
    def test_make_up_arrives_in_its_place_and_nothing_else_changes(self, engine, head, part, spot):
        cheeks, lids = spot(12, 50, 280) * part("skin"), spot(5, 30, 28, 260, 258) * part("skin")
        made_up = changed(changed(changed(head, cheeks, -5, 20, 0), lids, -15, 0, -25), part("lips"), -15, 25, 0)
        other = changed(changed(made_up, part("hair", "background"), -15, 0, -20), part(*SKIN), -8, 0, 0)
        result = engine.transfer(head, other.flip(3), take="makeup")
        for where in (cheeks, lids, part("lips")):
            wanted, found = (mean_lab(image, where) - mean_lab(head, where) for image in (made_up, result))
            assert (found - wanted).norm() < 0.6 * wanted.norm()
        rest = part("hair", "background", "clothes", "neck") * (1 - F.max_pool2d(part("skin"), 15, 1, 7))
        assert cie76(result, head)[rest[0] == 1].max() < 1 and cie76(result, head)[spot(4, 10)[0] > 0.5].max() < 2

    def test_side_light_arrives_and_a_wrinkle_does_not(self, engine, head, part, spot):
        shade = ((torch.arange(288) - 144) / 15).sigmoid() * soft(part(*SKIN))
        side_lit = head.lerp(lit(head, 0.3, 0.3, 0.3), shade)
        line = torch.zeros_like(shade)
        line[..., 80:82, 125:165] = 1
        result, wrinkled = (engine.transfer(head, image) for image in (side_lit, changed(side_lit, line, -25, 0, 0)))
        left, right = (mean_lab(result, spot(8, point))[0] - mean_lab(head, spot(8, point))[0] for point in (50, 280))
        assert left - right > 15 and (mean_lab(wrinkled, line) - mean_lab(result, line)).norm() < 5


class TestTaking:
    @pytest.mark.slow
    def test_the_grade_takes_light_and_backdrop_and_keeps_the_person(self, engine, head, part):
        other = changed(changed(head, part("hair"), -25, 15, 0), part("background"), -10, 0, -25)
        warm = (1.0, 0.8, 0.55)
        result, wanted = engine.transfer(head, lit(other, *warm), take="grade"), lit(head, *warm)
        for name in ("hair", "skin", "lips"):
            assert (mean_lab(result, part(name)) - mean_lab(wanted, part(name))).norm() < 6
        assert (mean_lab(result, part("background")) - mean_lab(lit(other, *warm), part("background"))).norm() < 5

    @pytest.mark.slow
    def test_a_kept_dark_complexion_does_not_follow_a_high_key_reference(self, engine, head, part):
        dark, airy = head.lerp(head * 0.3, soft(part(*SKIN))), 0.25 + 0.75 * head**0.6
        result = engine.transfer(dark, airy, keep_complexion=True)
        assert abs(mean_lab(result, part("skin"))[0] - mean_lab(dark, part("skin"))[0]) < 5

    @pytest.mark.slow
    def test_a_parts_amount_in_the_api_the_command_and_the_node(self, engine, head, part, node, tmp_path, monkeypatch):
        write_picture(ours := tmp_path / "ours.png", head)
        write_picture(theirs := tmp_path / "theirs.png", changed(head, part("hair", "lips"), -20, 35, 0))
        whole, result = (engine.transfer(ours, theirs, part_amounts=x) for x in (None, {"hair": 0, "lips": 0.5}))
        for name, share in (("hair", 0), ("lips", 0.5)):
            full, some = ((mean_lab(x, part(name)) - mean_lab(head, part(name))).norm() for x in (whole, result))
            assert full > 20 and some / full == pytest.approx(share, abs=0.1)
        monkeypatch.setattr(engines.Models, "instant", engine)
        options = ["-o", tmp_path / "out.png", "--take", "makeup", "--amount", "hair=1", "--amount", "lips=0.5"]
        assert main(["transfer", *map(str, [ours, theirs, *options])]) == 0
        given = {"take": "makeup", "part_amounts": "hair=1, Lips=.5"}
        pair = {name: read_picture(x).pixels.movedim(1, -1) for name, x in (("content", ours), ("reference", theirs))}
        from_node = node("DGPST_InstantTransfer", **pair, **given).movedim(-1, 1)
        for found in (read_picture(tmp_path / "out.png").pixels, from_node):
            assert (found - engine.transfer(ours, theirs, **given)).abs().max() < 0.01

    @pytest.mark.slow
    def test_make_up_needs_two_faces(self, engine, head, astronaut):
        nobody = astronaut[..., :200, 340:]
        with pytest.raises(InputError, match="reference shows no skin"):
            engine.transfer(head, nobody, take="makeup")
        with pytest.raises(InputError, match="No lids or cheeks or lips could be found"):
            engine.transfer(nobody, head, take="makeup")

    @pytest.mark.parametrize(
        ("given", "words"),
        [
            ({"take": "hair"}, "choose from all, grade, makeup"),
            *(({"given": text}, "write them like") for text in ("hair", "hair=much", "hair=0,5", 3)),
            ({"given": "nose=1"}, "'nose' has no amount.*irises"),
            *(({"given": f"hair={value}"}, "from 0 to 1") for value in ("50", "-1", "nan")),
            ({"take": "grade", "given": "grade=0,background=0"}, "nothing would change"),
        ],
    )
    def test_a_wrong_choice_is_named(self, given, words):
        with pytest.raises(InputError, match=words):
            Taking.of(**given)
