"""Groups, on the real DINOv2 and the real SAM 2."""

import pytest
import torch

from dgpst import DiffusionEngine, InputError, InstantEngine, read_picture, write_picture
from dgpst.cli import engines, main
from dgpst.imaging.colour import from_lab, to_lab
from dgpst.imaging.images import resample
from dgpst.regions.choice import FIGURE
from dgpst.regions.sam import Sam

from support import cie76, exemplar_mask, mean_lab, side_by_side, tiny_sam

pytestmark = pytest.mark.slow
HEAD = (..., slice(0, 300), slice(75, 375))
LEFT, RIGHT = (..., slice(0, 240)), (..., slice(272, None))


@pytest.fixture(scope="module")
def part(astronaut):
    return lambda *parts: resample(exemplar_mask("astronaut", astronaut, *parts)[HEAD], (256, 256))


@pytest.fixture(scope="module")
def pairs(astronaut, part):
    """One person, beside her darker and her paler self."""
    own, skin = side_by_side(astronaut[HEAD]), part("skin", "ears", "neck", "lips", "brows", "eyes")
    others = (from_lab(to_lab(own) + skin * torch.tensor([light, 3, 0]).view(3, 1, 1)) for light in (-35, 8))
    return [side_by_side(own, other) for other in others]


@pytest.fixture(scope="module")
def quick(engine, tmp_path_factory):
    """The shared engine's analyses, with a SAM 2 that takes no time and leaves the first territories as they are."""
    sam = Sam.load(tiny_sam(tmp_path_factory.mktemp("sam2")), torch.float32)
    quick = InstantEngine(engine.finder, lambda: sam)
    quick._portraits = engine._portraits
    return quick


@pytest.mark.parametrize("keep", [False, True])
def test_a_persons_result_does_not_depend_on_the_neighbour(engine, pairs, hopper, part, keep):
    alone = InstantEngine(engine.finder, lambda: pytest.fail("A default transfer needs no SAM 2."))
    alone._portraits = engine._portraits
    first, second = (alone.transfer(pair, hopper, keep_complexion=keep)[..., :256] for pair in pairs)
    assert (cie76(first, second) * part("skin")).sum() / part("skin").sum() < 1.5


def test_sam_parts_two_people_who_overlap(engine, astronaut, hopper):
    """The second's shoulder reaches far in front of the first."""
    image, second = torch.full((1, 3, 400, 640), 0.6), torch.zeros(1, 1, 400, 640)
    first = second.clone()
    for share, name, picture, left in ((first, "astronaut", astronaut, 0), (second, "grace_hopper", hopper, 240)):
        share[..., left : left + 400] = resample(exemplar_mask(name, picture, *FIGURE), (400, 400))
        image[..., left : left + 400].lerp_(resample(picture, (400, 400)), share[..., left : left + 400])
    people = engine.outlined(engine.analyse(image), image).people
    found, first = resample(people.territory(2), (400, 640)) > 0.5, first * (1 - second)
    assert found[second > 0.5].float().mean() > 0.98 and found[first > 0.5].float().mean() < 0.02


def test_only_the_chosen_persons_chosen_parts_change(quick, pairs, hopper, part):
    pair = pairs[0]
    whole, hair = (quick.transfer(pair, hopper, only=only, person=2) for only in (None, "hair"))
    assert torch.equal(whole[LEFT], pair[LEFT]) and torch.equal(hair[LEFT], pair[LEFT])
    assert (mean_lab(whole[..., 256:], part("skin")) - mean_lab(pair[..., 256:], part("skin"))).norm() > 15
    mask = quick.mask(pair, ["hair"], person=2)
    assert torch.equal(hair * (mask == 0), pair * (mask == 0)) and cie76(hair, pair)[mask[0] == 1].mean() > 5
    assert mask[RIGHT].sum() > 0.6 * part("hair").sum()


def test_a_reference_lends_the_chosen_person_or_the_masked_or_the_largest(quick, pairs, hopper, part):
    pair, face = pairs[0], exemplar_mask("grace_hopper", hopper, "skin")
    lent = [quick.transfer(hopper, pair, reference_person=number) for number in (1, 2)]
    for result, person in zip(lent, pair.chunk(2, dim=3), strict=True):
        assert (mean_lab(result, face) - mean_lab(person, part("skin"))).norm() < 6
    largest = max((0, 1), key=lambda index: quick.analyse(pair).faces[index].side)
    assert cie76(quick.transfer(hopper, pair), lent[largest]).mean() < 0.5
    other = (torch.arange(512) // 256 != largest).expand(256, 512)
    masked = quick.transfer(hopper, pair, reference_mask=other)
    assert (mean_lab(masked, face) - mean_lab(lent[1 - largest], face)).norm() < 3


def test_nothing_is_silently_wrong(quick, pairs, hopper):
    pair, corner = pairs[0], torch.zeros(8, 8)
    corner[:, :2] = 1
    for content, reference, options, words in [
        (pair, hopper, {"person": 3}, "no person 3 in the content: 2 people were found"),
        (pair, hopper, {"reference_person": 2}, "no person 2 in the reference: 1 person was found"),
        (torch.cat(pairs), hopper, {"person": 3}, r"\(item 1\): 2 people"),
        (pair, hopper, {"person": 2, "content_mask": corner}, "covers none of the chosen"),
        (hopper, pair, {"reference_person": 2, "reference_mask": corner}, "covers nothing of person 2"),
        (pair, hopper, {"person": 2, "only": "glasses"}, "No glasses could be found on person 2"),
    ]:
        with pytest.raises(InputError, match=words):
            quick.transfer(content, reference, **options)


def test_a_video_follows_the_person_when_the_first_leaves(quick, pairs, caplog):
    frames = torch.cat([pairs[0], pairs[0]])
    frames[1, ..., :256] = 0.5
    stays, leaves = (quick.mask(frames, person=number, steady=True) for number in (2, 1))
    assert stays[RIGHT].mean((1, 2, 3)).min() > 0.3 and leaves[1].max() == 0 and "1 of 2 frames" in caplog.text
    with pytest.raises(InputError, match=r"\(item 2\): 1 person was found"):
        quick.mask(frames, person=2)
    with pytest.raises(InputError, match="no person 3 in the frames"):
        quick.mask(frames, person=3, steady=True)


def test_a_missing_sam_says_where_to_get_it(engine, pairs, tmp_path):
    without = InstantEngine(engine.finder, lambda: Sam.load(tmp_path, torch.float32))
    without._portraits = engine._portraits
    with pytest.raises(InputError, match=r"group.*huggingface\.co/facebook/sam2\.1-hiera-tiny"):
        without.mask(pairs[0], person=1)


def test_the_command_writes_what_the_api_gives_and_goes_on_past_a_missing_person(
    quick, pairs, hopper, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(engines.Models, "instant", quick)
    pair, one, out = tmp_path / "in/pair.png", tmp_path / "in/one.png", tmp_path / "out"
    write_picture(pair, pairs[0])
    write_picture(one, hopper)

    def dgpst(*words):
        return main([*map(str, words), "-o", str(out), "--overwrite"]), read_picture(out / "pair.png").pixels

    for words, expected in [
        (["regions", pair, "--person=2", "--grow=-3", "--feather=4"], quick.mask(pair, person=2, grow=-3, feather=4)),
        (["regions", pair, "--only=hair,irises"], quick.mask(pair, "hair,irises")),
        (["regions", pair, "--preview"], quick.preview(pair)),
        (
            ["transfer", pair, pair, "--person=1", "--reference-person=2"],
            quick.transfer(pair, pair, person=1, reference_person=2),
        ),
    ]:
        status, written = dgpst(*words)
        assert status == 0 and (written - expected).abs().max() < 1 / 255
    status, written = dgpst("transfer", pair.parent, one, "--person=2")
    assert status == 1 and f"no person 2 in {one}: 1 person" in capsys.readouterr().err
    assert torch.equal(written[LEFT], read_picture(pair).pixels[LEFT]) and not (out / "one.png").exists()


def test_diffusion_is_given_the_chosen_people_as_masks(quick, pairs, part, tmp_path, monkeypatch):
    given, diffusion = [], DiffusionEngine(None)
    monkeypatch.setattr(diffusion, "generate", lambda image, *_, **masks: given.append(masks) or image / 2)
    diffusion._instant = quick
    for name, engine in {"instant": quick, "diffusion": diffusion}.items():
        monkeypatch.setattr(engines.Models, name, engine)
    write_picture(pair := tmp_path / "pair.png", pairs[0])
    files = (f"--{name}=any" for name in ("checkpoint", "clip-vision", "weights"))
    options = ["--engine=diffusion", *files, "--whole-frame", "--person=2", "--only=hair", "--reference-person=1"]
    assert main(["transfer", str(pair), str(pair), "-o", str(tmp_path / "out.png"), *options]) == 0
    result = diffusion.transfer(pair, pair, whole_frame=True, person=2, only="hair", reference_person=1)
    assert torch.equal(result[LEFT], read_picture(pair).pixels[LEFT])
    for masks in given:
        assert torch.equal(masks["content_mask"], quick.mask(pair, "hair", person=2))
        first, second = (half[part("skin") == 1] for half in masks["reference_mask"].chunk(2, dim=3))
        assert first.min() > 0.9 and second.max() < 0.1


def test_diffusion_takes_the_largest_person_unless_a_mask_says_otherwise(quick, astronaut, hopper, node, monkeypatch):
    given, diffusion = [], DiffusionEngine(None)
    monkeypatch.setattr(diffusion, "generate", lambda image, *_, **masks: given.append(masks) or image / 2)
    two = torch.cat([astronaut[..., 100:360], hopper[..., :512, 100:420]], dim=3)
    own, faces = torch.ones_like(two[:, :1]).tril(100), (..., [110, 250], [125, 420])
    for reference, mask in ((two, None), (two, own), (hopper, None)):
        diffusion.transfer(hopper, reference, reference_mask=mask, analyse=quick.analyse)
    largest, masked, single = (masks["reference_mask"] for masks in given)
    assert largest[faces].round().flatten().tolist() == [0, 1] and largest[..., 5, 5] > 0.9
    assert masked.unique().tolist() == [0, 1] and single is None
    selection = node("DGPST_CloseUp", image=two.movedim(1, -1), largest_person=True)[1]
    assert (selection - largest[0]).abs().mean() < 0.01
