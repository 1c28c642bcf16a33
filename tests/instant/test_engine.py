"""The instant engine on the real DINOv2."""

import copy
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from skimage.color import rgb2lab

from dgpst import Amounts, InputError, InstantEngine
from dgpst.imaging.bars import inside_bars
from dgpst.imaging.colour import from_lab, from_linear, to_lab, to_linear
from dgpst.imaging.images import resize, size_of
from dgpst.instant.lender import Lender
from dgpst.instant.measure import Measured
from dgpst.instant.policy import Taking
from dgpst.instant.rules import Rules
from dgpst.instant.tones import from_tones
from dgpst.regions.labels import from_labels
from dgpst.regions.masks import mask_of
from dgpst.regions.parts import CHANNELS

from support import cie76, exemplar_mask, mean_lab, seeded


@pytest.fixture(scope="module")
def styled(engine, astronaut, hopper):
    return engine.transfer(astronaut, hopper)


@pytest.fixture(scope="module")
def ours(astronaut):
    return lambda *parts: exemplar_mask("astronaut", astronaut, *parts)


@pytest.fixture(scope="module")
def theirs(hopper):
    return lambda *parts: exemplar_mask("grace_hopper", hopper, *parts)


def changed(image, mask, *lab):
    return from_lab(to_lab(image) + mask * torch.tensor(lab).view(3, 1, 1))


def test_lab_is_scikit_images_and_round_trips():
    image = seeded(1, 3, 40, 40)
    torch.testing.assert_close(
        to_lab(image)[0], torch.from_numpy(rgb2lab(image[0].numpy(), channel_axis=0)), atol=0.02, rtol=0
    )
    torch.testing.assert_close(from_lab(to_lab(image)), image, atol=1e-3, rtol=0)


@pytest.mark.parametrize("part", ["background", "skin", "clothes"])
def test_a_part_takes_the_colour_of_its_like(styled, hopper, ours, theirs, part):
    assert (mean_lab(styled, ours(part)) - mean_lab(hopper, theirs(part))).norm() < 5


@pytest.mark.slow
def test_a_picture_as_its_own_reference_comes_back(engine, astronaut, hopper, tanguy):
    for picture in (astronaut, hopper, tanguy, hopper.mean(1, keepdim=True).expand(-1, 3, -1, -1)):
        assert cie76(engine.transfer(picture, picture), picture).mean() < 0.2


@pytest.mark.slow
def test_a_hat_that_the_reference_lacks_keeps_its_colour(engine, astronaut, hopper, theirs):
    red_hat = changed(hopper, theirs("hat"), 20, 35, 20)
    result = engine.transfer(red_hat, astronaut)
    assert (mean_lab(result, theirs("hat")) - mean_lab(red_hat, theirs("hat"))).norm() < 10
    assert (mean_lab(result, theirs("clothes")) - mean_lab(red_hat, theirs("clothes"))).norm() > 40


@pytest.mark.slow
def test_a_grey_reference_leaves_no_colour_even_on_a_hat(engine, astronaut, hopper):
    result = engine.transfer(resize(hopper, (1200, 1024)), astronaut.mean(1, keepdim=True))
    assert to_lab(result)[:, 1:].norm(dim=1).quantile(0.99) < 1.5


def test_strength_colour_and_light(engine, astronaut, hopper, styled):
    assert torch.equal(engine.transfer(astronaut, hopper, Amounts(strength=0)), astronaut)
    half = engine.transfer(astronaut, hopper, Amounts(strength=0.5))
    assert cie76(half, astronaut).mean() / cie76(styled, astronaut).mean() == pytest.approx(0.5, abs=0.08)
    colour, light = (
        (to_lab(engine.transfer(astronaut, hopper, amounts)) - to_lab(astronaut)).abs()
        for amounts in (Amounts(light=0), Amounts(colour=0))
    )
    assert colour[:, 0].mean() < 0.5 < 5 < colour[:, 1:].mean()
    # Where the new lightness cannot hold the old chroma, some goes.
    assert light[:, 1:].median() < 0.5 < 5 < light[:, 0].mean()
    with pytest.raises(InputError, match="from 0 to 1"):
        Amounts(strength=1.5)


@pytest.mark.parametrize("dark_content", [True, False])
@pytest.mark.slow
def test_keep_complexion_both_ways(engine, astronaut, ours, dark_content):
    dark = changed(
        changed(astronaut, ours("skin", "ears", "neck", "lips", "brows"), -42, 4, 0), ours("background"), 0, -12, -14
    )
    content, reference = (dark, astronaut) if dark_content else (astronaut, dark)
    kept, taken = (engine.transfer(content, reference, keep_complexion=keep) for keep in (True, False))
    assert (mean_lab(taken, ours("skin")) - mean_lab(reference, ours("skin"))).norm() < 5
    assert (mean_lab(kept, ours("skin")) - mean_lab(content, ours("skin"))).norm() < 5
    assert (mean_lab(kept, ours("background")) - mean_lab(reference, ours("background"))).norm() < 5


@pytest.mark.slow
def test_a_face_in_the_outer_quarter_of_a_wide_reference_gives_the_same(engine, astronaut, hopper, theirs):
    head = astronaut[..., :300, 100:350]
    centred, aside = (F.pad(head, (left, 750 - left, 0, 0), value=0.75) for left in (375, 0))
    first, second = engine.transfer(hopper, centred), engine.transfer(hopper, aside)
    for part in ("skin", "hair"):
        assert (mean_lab(first, theirs(part)) - mean_lab(second, theirs(part))).norm() < 5


@pytest.mark.slow
def test_alpha_passes_through_and_hidden_pixels_lend_no_colour(engine, astronaut, hopper, ours, theirs):
    def cut_out(image, hidden, under):
        return torch.cat([torch.where(hidden == 1, under, image), 1 - hidden], dim=1)

    first, second = (
        engine.transfer(cut_out(astronaut, ours("background"), under), cut_out(hopper, theirs("background"), under))
        for under in (0.0, 1.0)
    )
    assert torch.equal(first[:, 3:], 1 - ours("background"))
    assert torch.equal(first * first[:, 3:], second * second[:, 3:])
    whole = engine.transfer(astronaut, cut_out(hopper, theirs("background"), 0.0))
    assert (mean_lab(whole, ours("background")) - mean_lab(astronaut, ours("background"))).norm() < 8


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (77, 53), (9, 700)])
@pytest.mark.parametrize("value", [0.0, 1.0, None])
@pytest.mark.slow
def test_odd_and_flat_pictures_stay_finite(engine, astronaut, size, value):
    picture = resize(astronaut, size) if value is None else torch.full((1, 3, *size), value)
    assert engine.transfer(picture, astronaut).shape == picture.shape
    for result in (engine.transfer(picture, astronaut), engine.transfer(astronaut, picture)):
        assert result.min() >= 0 and result.max() <= 1


def test_bad_pictures_are_refused(engine, astronaut):
    with pytest.raises(InputError, match="NaN"):
        engine.transfer(astronaut / 0 * 0, astronaut)
    with pytest.raises(InputError, match="float batch"):
        engine.transfer(astronaut, astronaut[:, :2])


@pytest.mark.slow
def test_a_faded_reference_lends_its_look_and_a_transparent_one_is_refused(engine, astronaut, hopper, styled):
    faded = F.pad(hopper, (0, 0, 0, 0, 0, 1), value=0.39)
    assert cie76(engine.transfer(astronaut, faded), styled).mean() < 0.5
    with pytest.raises(InputError, match="reference is completely transparent"):
        engine.transfer(astronaut, F.pad(hopper, (0, 0, 0, 0, 0, 1)))
    with pytest.raises(InputError, match="portrait is completely transparent"):
        engine.transfer(F.pad(hopper, (0, 0, 0, 0, 0, 1)), astronaut)


@pytest.mark.parametrize("padding", [(0, 0, 70, 70), (90, 90, 0, 0)])
@pytest.mark.slow
def test_black_bars_stay_black_and_a_black_backdrop_is_no_bar(engine, astronaut, hopper, styled, ours, padding):
    inside = F.pad(torch.ones(1, 1, 512, 512), padding)
    result = engine.transfer(F.pad(astronaut, padding), hopper)
    assert (result * (1 - inside)).max() == 0
    assert (mean_lab(result, F.pad(ours("skin"), padding)) - mean_lab(styled, ours("skin"))).norm() < 3
    head = F.pad(astronaut * ours("hair", "skin", "neck"), (0, 0, 320, 0))
    assert size_of(head[..., inside_bars(head)[0], inside_bars(head)[1]]) == size_of(head)


@pytest.mark.parametrize(("black", "gain", "subtitle"), [(16 / 255, 1, 0), (0, 0.2, 0), (0, 1, 1)])
def test_bars_of_video_black_around_a_dim_picture_and_under_a_subtitle(astronaut, black, gain, subtitle):
    framed = F.pad(astronaut * gain, (0, 0, 70, 70), value=black)
    framed[..., 600:620, 100:400:2] += subtitle
    assert inside_bars(framed) == (slice(70, 582), slice(0, 512))


def underexposed(image, stops):
    return (from_linear(to_linear(image) / 2**stops) * 255).round() / 255


@pytest.mark.parametrize(
    ("stops", "options"), [(2, {}), (3, {}), (3, {"keep_complexion": True}), (3, {"reference_mask": torch.ones(8, 8)})]
)
@pytest.mark.slow
def test_an_underexposed_copy_comes_back(engine, hopper, stops, options):
    assert cie76(engine.transfer(underexposed(hopper, stops), hopper, **options), hopper).mean() < 1.5


@pytest.mark.slow
def test_a_part_of_an_underexposed_face_does_not_glow(engine, astronaut, ours):
    dark = underexposed(astronaut, 3)
    result = engine.transfer(dark, astronaut, content_mask=ours("lips"))
    assert (mean_lab(result, ours("lips")) - mean_lab(dark, ours("lips"))).norm() < 3


@pytest.mark.slow
def test_a_result_can_be_edited_in_place_and_wrong_arguments_are_named(engine, astronaut, hopper, styled):
    assert not styled.is_inference()
    for wrong in ({"progress": True}, {"content_regions": torch.zeros(8, 8)}):
        with pytest.raises(InputError, match=r"progress|Regions"):
            engine.transfer(astronaut, hopper, **wrong)


@pytest.mark.slow
def test_any_size_solves_a_bounded_picture(engine, astronaut):
    large = resize(astronaut, (4000, 6000))
    assert all(engine.analyse(large, size).lab[0, 0].numel() < 2e6 for size in (0, 8192))


def test_half_precision_that_gives_nan_gives_way_to_fp32_and_nan_in_that_is_named(engine, caplog):
    dino, picture = copy.deepcopy(engine.finder.dino).bfloat16(), seeded(1, 3, 8, 8)
    with dino.network.layernorm.register_forward_hook(lambda _, x, y: y * torch.nan if y.dtype != torch.float32 else y):
        assert dino(picture, 16).isfinite().all() and "runs in fp32" in caplog.text
    with (
        dino.network.layernorm.register_forward_hook(lambda _, x, y: y * torch.nan),
        pytest.raises(InputError, match="NaN"),
    ):
        dino(picture, 16)


def test_a_missing_network_says_where_to_get_it(tmp_path):
    with pytest.raises(InputError, match=r"huggingface\.co/facebook/dinov2-small"):
        InstantEngine.load(tmp_path)


def _light(tones):
    return from_tones(tones[None])[0, 0]


class TestMasks:
    @pytest.mark.slow
    def test_chained_parts_change_only_themselves(self, engine, astronaut, hopper, tanguy, ours):
        hair, lips = (mask_of(engine.analyse(astronaut).regions, [part], astronaut) for part in ("hair", "lips"))
        first = engine.transfer(astronaut, hopper, content_mask=hair)
        second = engine.transfer(first, tanguy, Amounts(strength=0.8), content_mask=lips)
        assert torch.equal(second * (hair + lips == 0), astronaut * (hair + lips == 0))
        assert torch.equal(second * (lips == 0), first * (lips == 0))
        assert (hair + lips > 0).float().mean() < 0.08
        for part in ("hair", "lips"):
            assert (mean_lab(second, ours(part)) - mean_lab(astronaut, ours(part))).norm() > 5

    def test_this_takes_its_colour_from_there(self, engine, astronaut, hopper, ours):
        sky = torch.zeros(1, 1, 60, 51)
        sky[..., 5:25, 40:] = 1
        result = engine.transfer(astronaut, hopper, content_mask=ours("hair"), reference_mask=sky)
        assert (mean_lab(result, ours("hair")) - mean_lab(hopper, resize(sky, (600, 512)))).norm() < 6

    @pytest.mark.slow
    def test_masks_pick_one_person_of_two(self, engine, astronaut, hopper, ours):
        green = changed(astronaut, ours("clothes"), 0, -70, 0)
        right = (torch.arange(1024) >= 512).float().expand(1, 1, 512, 1024)
        content = torch.cat([astronaut, astronaut], dim=3)
        regions = torch.cat([ours(part) for part in CHANNELS], dim=1).repeat(1, 1, 1, 2)
        given = {
            "content_mask": right,
            "reference_mask": 1 - right,
            "content_regions": regions,
            "reference_regions": regions,
        }
        result = engine.transfer(content, torch.cat([green, astronaut], dim=3), **given)
        assert torch.equal(result[..., :512], astronaut)
        assert (mean_lab(result[..., 512:], ours("clothes")) - mean_lab(green, ours("clothes"))).norm() < 5

    @pytest.mark.parametrize("part", ["lips", "eyes"])
    @pytest.mark.slow
    def test_a_feature_is_treated_under_its_own_mask_as_without(self, engine, astronaut, ours, part):
        dark = changed(astronaut, ours("skin", "ears", "neck", "lips", "brows", "eyes"), -35, 4, 0)
        pair, taking = (engine.analyse(astronaut), engine.analyse(dark)), Taking.of(keep_complexion=part == "lips")
        measured = Measured.of(pair[0], pair[0].lab, pair[0].largest_face)
        rules = Rules(measured, measured.sites(), Lender(pair[1], None), taking, torch.ones(1, 1))
        name = "whites" if part == "eyes" else part
        whole, alone = (rules.treatment(name, rules.selected(mask)[name]) for mask in (None, ours(part)))
        whole, alone = (
            float(_light(one.sites.mean_under(one.curves)) / _light(one.sites.mean)) for one in (whole, alone)
        )
        assert alone == pytest.approx(whole, rel=0.1)

    @pytest.mark.parametrize("parts", [("hair",), ("hair", "skin", "lips", "eyes", "neck", "clothes")])
    @pytest.mark.slow
    def test_nothing_outside_the_reference_mask_lends_colour(self, engine, astronaut, hopper, ours, parts):
        mask = mask_of(engine.analyse(astronaut).regions, parts, astronaut)
        near = F.max_pool2d(mask, 9, 1, 4)
        first, second = (
            engine.transfer(hopper, astronaut.lerp(other, 1 - near), reference_mask=mask)
            for other in (astronaut, astronaut * torch.tensor([0.1, 0.2, 0.5]).view(3, 1, 1))
        )
        assert cie76(first, second).mean() < 1

    def test_an_empty_mask(self, engine, astronaut, hopper):
        blank = torch.zeros(1, 1, 512, 512)
        with pytest.raises(InputError, match="nothing would change"):
            engine.transfer(astronaut, hopper, content_mask=blank)
        with pytest.raises(InputError, match="reference mask is empty"):
            engine.transfer(astronaut, hopper, reference_mask=blank)


@pytest.mark.slow
class TestBatches:
    @pytest.mark.parametrize(("contents", "references"), [(2, 1), (1, 2), (2, 2)])
    def test_each_item_equals_its_solo_run(self, engine, astronaut, hopper, styled, contents, references):
        content, reference = torch.cat([astronaut.flip(3), astronaut]), torch.cat([hopper.flip(1), hopper])
        result = InstantEngine(engine.finder).transfer(content[-contents:], reference[-references:])
        assert len(result) == 2 and not torch.equal(result[:1], styled)
        torch.testing.assert_close(result[1:], styled, atol=1e-4, rtol=0)

    def test_other_counts_are_both_named(self, engine, astronaut):
        with pytest.raises(InputError, match="3 for content, 2 for reference"):
            engine.transfer(astronaut.expand(3, -1, -1, -1), astronaut.expand(2, -1, -1, -1))

    def test_a_reference_is_measured_once(self, engine, astronaut, hopper, monkeypatch):
        monkeypatch.setattr(Measured, "of", measuring := Mock(wraps=Measured.of))
        engine.transfer(astronaut.expand(3, -1, -1, -1), hopper)
        assert measuring.call_count == 3 + 1

    def test_a_reference_is_analysed_once(self, engine, hopper):
        seen, fresh = [], InstantEngine(engine.finder)
        with engine.finder.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].shape)):
            for seed in range(5):
                fresh.transfer(seeded(1, 3, 32, 32, seed=seed), hopper)
        assert seen.count(hopper.shape) == 1 and len(seen) == 6


def test_a_hair_mask_follows_thinning_strands_and_stops():
    """Hair thins out over 24 pixels, but its outline is a hard line: the mask should follow the thinning."""
    alpha = ((torch.arange(512) - 244) / 24).clamp(0, 1).expand(1, 1, 512, 512)
    image = torch.tensor([0.85, 0.65, 0.55]).view(1, 3, 1, 1).lerp(torch.tensor(0.08), alpha)
    parts = from_labels(torch.where(resize(alpha, (256, 256)) > 0.5, 13, 1))
    mask = mask_of(parts, ["hair"], image)
    assert (mask - alpha).abs().max() < 0.12
    assert mask[..., :240].max() == 0 and mask[..., 272:].min() == 1


@pytest.mark.slow
def test_a_beard_that_the_reference_lacks_is_not_turned_to_skin(engine, astronaut, tanguy):
    beard = mask_of(engine.analyse(tanguy).regions, ["beard"], tanguy)
    assert beard[0, 0, 170:180, 185:200].mean() > 0.8
    dark = changed(tanguy, beard, -45, 0, -15)
    result = engine.transfer(dark, astronaut)
    assert mean_lab(result, beard)[0] < mean_lab(dark, beard)[0] + 10
