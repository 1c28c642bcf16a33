"""The crop around small faces, on the real DINOv2. Known grades take the sampler's place."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F

from dgpst import InputError
from dgpst.imaging.colour import to_lab
from dgpst.imaging.finish import finish
from dgpst.imaging.images import item, resize, size_of, to_working_size
from dgpst.regions.close_up import CloseUp
from dgpst.regions.parts import indices

from support import cie76, exemplar_mask


@pytest.fixture(scope="module")
def close_up(engine):
    return lambda image, mask=None: CloseUp.of(image, lambda n: engine.analyse(item(image, n)), mask)


def graded(image):
    return (image ** torch.tensor([0.7, 1.0, 1.3]).view(3, 1, 1) * 0.8 + 0.1).clamp(0, 1)


def test_a_small_face_gets_more_pixels_and_keeps_its_hair(close_up, astronaut):
    found, head = close_up(astronaut), exemplar_mask("astronaut", astronaut, "skin", "hair")
    assert found.cut(head).sum() == head.sum() and found.cut(head).mean() > 2.5 * head.mean()


def test_a_large_face_or_none_leaves_the_picture_whole(close_up, hopper, astronaut):
    for image in (hopper, torch.full((1, 3, 90, 120), 0.5), torch.cat([astronaut, resize(hopper, (512, 512))])):
        found = close_up(image)
        result = found.finish(image, image / 2)
        assert found.cut(image) is image and torch.equal(result, finish(image, image / 2, cover=found._cover))
        assert cie76(result, image / 2).mean() < 1


def test_dark_hair_on_a_dark_backdrop_that_turns_light_gets_no_glow(engine, close_up, astronaut):
    head = astronaut[..., 10:220, 120:330]
    person = F.avg_pool2d(1 - exemplar_mask("astronaut", astronaut, "background"), 3, 1, 1)[..., 10:220, 120:330]
    head = head.lerp(head * 0.3, exemplar_mask("astronaut", astronaut, "hair")[..., 10:220, 120:330])
    dark, light = (head.lerp(torch.tensor(level), 1 - person) for level in (0.15, 0.9))
    found, edge = close_up(dark), (F.avg_pool2d(person, 13, 1, 6, count_include_pad=False)[0] - 0.5).abs() < 0.49
    layered, plain = (cie76(x, light)[edge].mean() for x in (found.finish(dark, light), finish(dark, light)))
    assert found.window is None and layered < 0.85 * plain


def test_a_mask_picks_the_face(close_up, astronaut):
    two = torch.cat([astronaut, astronaut.flip(3)], dim=3)
    right = F.pad(torch.ones(1, 1, 512, 512), (512, 0))
    assert close_up(two, right).window[2] > 0.5 > close_up(two, 1 - right).window[3]


def test_a_selection_beside_the_face_is_never_cut_off(close_up, astronaut):
    hair, suit = (exemplar_mask("astronaut", astronaut, part) for part in ("hair", "clothes"))
    assert close_up(astronaut, hair).window and close_up(astronaut, hair).cut(hair).sum() == hair.sum()
    assert close_up(astronaut, suit).cut(suit).sum() == suit.sum()


def test_a_grey_look_leaves_no_colour_outside_the_crop(close_up, astronaut):
    found = close_up(astronaut)
    result = found.finish(astronaut, found.cut(astronaut).mean(1, keepdim=True).expand(-1, 3, -1, -1))
    assert to_lab(result)[:, 1:].norm(dim=1).quantile(0.99) < 2


def test_without_dinov2_the_message_names_whole_frame(astronaut):
    with pytest.raises(ValueError, match=r"connect to the internet.*switch on whole_frame"):
        CloseUp.of(astronaut, Mock(side_effect=InputError("DINOv2 is missing; connect to the internet.")))


def test_an_even_grade_of_the_crop_reaches_the_whole_frame(close_up, astronaut):
    found = close_up(astronaut)
    result = found.finish(astronaut, graded(to_working_size(found.cut(astronaut), 256)))
    assert cie76(result, graded(astronaut)).mean() < cie76(astronaut, graded(astronaut)).mean() / 4


def test_an_uneven_look_stays_on_the_face_and_leaves_no_seam(close_up, astronaut):
    found = close_up(astronaut)
    crop = found.cut(astronaut)
    ramp = torch.linspace(-0.15, 0.15, crop.shape[3])
    styled = (crop * 0.6 + 0.2 + ramp * torch.tensor([1.0, 0, -1]).view(3, 1, 1)).clamp(0, 1)
    whole, face = found.finish(astronaut, styled), found.cut(exemplar_mask("astronaut", astronaut, "skin"))[0] > 0.5
    alone = CloseUp(analyses=(Mock(regions=found.cut(found.analyses[0].regions)),)).finish(crop, styled)
    assert size_of(whole) == size_of(astronaut) and cie76(found.cut(whole), alone)[face].max() < 0.01
    # The step in the change from each column or row to the next, at the crop's borders and everywhere.
    change = whole - (astronaut * 0.6 + 0.2)
    _, bottom, left, right = (round(share * 512) for share in found.window)
    across, down = change.diff(dim=3)[..., :bottom, :].abs().mean((0, 1, 2)), change.diff(dim=2).abs().mean((0, 1, 3))
    assert max(across[left - 1], across[right - 1], down[bottom - 1]) < 2 / 255


def test_one_crop_goes_with_many_results_and_not_with_another_shape(close_up, astronaut):
    found = close_up(astronaut)
    crop = to_working_size(found.cut(astronaut), 64)
    both = found.finish(astronaut, torch.cat([crop, graded(crop)]))
    assert torch.equal(both[1:], found.finish(astronaut, graded(crop)))
    with pytest.raises(ValueError, match=r"The close-up is .* another shape"):
        found.finish(astronaut, crop[..., :32])


def test_bars_alpha_and_all_outside_a_mask_stay_exactly(close_up, astronaut):
    image = F.pad(astronaut, (0, 0, 70, 70))
    found = close_up(image)
    result = found.finish(image, 1 - found.cut(image) / 2)
    assert found.window[0] * 652 < 70 and not result[..., :70, :].any() and result[..., 80:-80, :].mean() > 0.6
    image, left = (
        torch.cat([astronaut, 0.9 + astronaut[:, :1] / 10], dim=1),
        F.pad(torch.ones(1, 1, 512, 300), (0, 212)),
    )
    found = close_up(image, left)
    result = found.finish(image, 1 - found.cut(image)[:, :3] / 2, mask=left)
    assert torch.equal(result[..., 300:], image[..., 300:]) and torch.equal(result[:, 3], image[:, 3])


def test_a_patch_of_skin_without_features_is_no_face(engine, astronaut):
    seen = engine.analyse(astronaut)
    regions = seen.regions.clone()
    regions[..., -90:-10, 20:100] = 0
    regions[:, indices("skin"), -90:-10, 20:100] = 1
    expected = CloseUp.of(astronaut, lambda _: seen).window
    assert expected and CloseUp.of(astronaut, lambda _: replace(seen, regions=regions)).window == expected
