"""The nodes that need no diffusion weights, in the real ComfyUI, on the real DINOv2."""

import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from dgpst import InstantEngine
from dgpst.files.labels import read_labels
from dgpst.imaging.images import resize
from dgpst.regions.labels import from_labels
from dgpst.regions.parts import FINER, PARTS
from dgpst.regions.sam import Sam

from support import (
    alike,
    bchw,
    bhwc,
    cie76,
    example,
    exemplar_mask,
    mean_lab,
    no_float64,
    seeded,
    side_by_side,
    tiny_parser,
    tiny_sam,
)
from support.locations import ROOT

BLANK = torch.zeros(1, 64, 64)


def iou(found, true):
    found, true = found.flatten() > 0.5, true.flatten() > 0.5
    return (found & true).sum() / (found | true).sum()


def test_the_instant_node_is_the_engine_and_blank_masks_are_no_masks(node, engine, astronaut, hopper):
    content = bhwc(astronaut).clone()
    masks = dict.fromkeys(("content_mask", "reference_mask", "content_transparency", "reference_transparency"), BLANK)
    result = node("DGPST_InstantTransfer", content=content, reference=bhwc(hopper), **masks)
    assert torch.equal(bchw(result), engine.transfer(astronaut, hopper))
    assert torch.equal(content, bhwc(astronaut))


def test_load_images_mask_comes_back_as_alpha_and_half_precision_is_taken(node, astronaut, hopper):
    hidden = exemplar_mask("astronaut", astronaut, "background")[0]
    result = node(
        "DGPST_InstantTransfer",
        content=bhwc(astronaut).half(),
        reference=bhwc(hopper) * 1.1,
        content_transparency=hidden,
    )
    assert torch.equal(result[..., 3], 1 - hidden)
    small, *_ = node("DGPST_WorkingSize", image=result, size=128)
    assert torch.equal(
        node("DGPST_Finish", original=bhwc(astronaut), styled=small, transparency=hidden)[..., 3], 1 - hidden
    )


def test_the_warp_works_alone_on_dinov2(node, astronaut, hopper):
    warped, confidence = node("DGPST_SemanticWarp", content=bhwc(astronaut), reference=bhwc(hopper))
    ours, theirs = exemplar_mask("astronaut", astronaut, "skin"), exemplar_mask("grace_hopper", hopper, "skin")
    assert (mean_lab(bchw(warped), ours) - mean_lab(hopper, theirs)).norm() < 10
    assert confidence[ours[0] > 0.5].mean() > confidence[:, 400:, 350:].mean()


class TestRegions:
    def test_the_mask_is_the_chosen_parts_at_the_pictures_size(self, node, hopper):
        image = resize(hopper, (1001, 900))
        chosen = {"hair": False, "hat": True, "clothes": True, "skin": False}
        mask, regions, _ = node("DGPST_PortraitRegions", image=bhwc(image), **chosen)
        assert mask.shape == (1, 1001, 900) and regions.shape[1] == len(PARTS)
        assert iou(mask, exemplar_mask("grace_hopper", image, "hat", "clothes")) > 0.9

    def test_every_part_can_be_chosen(self, node):
        import nodes

        assert set(PARTS) < set(nodes.NODE_CLASS_MAPPINGS["DGPST_PortraitRegions"].INPUT_TYPES()["required"])
        assert set(FINER) < set(nodes.NODE_CLASS_MAPPINGS["DGPST_PortraitRegions"].INPUT_TYPES()["optional"])

    def test_a_painted_mask_corrects_the_map(self, node, astronaut):
        _, regions, _ = node("DGPST_PortraitRegions", image=bhwc(astronaut))
        corner = torch.zeros(1, 100, 100)
        corner[:, :30, 70:] = 1
        mask, *_ = node(
            "DGPST_PortraitRegions", image=bhwc(astronaut), regions=regions, mask=corner, mask_is="hat", hat=True
        )
        assert iou(mask, resize(corner[None], (512, 512))) > 0.9

    @pytest.mark.parametrize("mode", ["L", "P", "RGB"])
    def test_a_label_map_replaces_the_parser(self, node, astronaut, mode):
        import folder_paths

        numbers = np.random.default_rng(0).integers(0, 19, (512, 512), dtype=np.uint8)
        Image.fromarray(numbers).convert(mode).save(Path(folder_paths.get_input_directory(), "labels.png"))
        mask, *_ = node("DGPST_PortraitRegions", image=bhwc(astronaut), label_map="labels.png", lips=True)
        assert torch.equal(mask[0] == 1, torch.from_numpy(np.isin(numbers, (11, 12))))

    def test_a_label_map_of_another_shape_is_refused(self, node, astronaut):
        import folder_paths

        Image.new("L", (400, 512)).save(Path(folder_paths.get_input_directory(), "narrow.png"))
        with pytest.raises(ValueError, match="400x512 and its picture 512x512, another shape"):
            node("DGPST_PortraitRegions", image=bhwc(astronaut), label_map="narrow.png")

    def test_a_segformer_is_read_from_its_folder(self, node, astronaut):
        import folder_paths

        tiny_parser(Path(folder_paths.models_dir, "face_parsing/mine"), says=13)
        mask, *_ = node("DGPST_PortraitRegions", image=bhwc(astronaut), parser="mine", hair=True)
        assert mask.min() == 1


@pytest.mark.slow
def test_one_person_of_a_label_map_is_chosen_with_a_sam_from_its_folder(node, engine, astronaut, hopper):
    import comfy.model_management as memory
    import folder_paths

    sam = Sam.load(tiny_sam(Path(folder_paths.models_dir, "sam2/mine")), engine.finder.dino.dtype)
    pair = side_by_side(astronaut, hopper)
    maps = (read_labels(ROOT / f"tests/support/labels/{name}.labels.png") for name in ("astronaut", "grace_hopper"))
    regions = side_by_side(*(from_labels(labels.where(labels < 19, 1)) for labels in maps))
    mask, _, preview = node("DGPST_PortraitRegions", image=bhwc(pair), regions=regions, person=2, grow=2, feather=3)
    same = InstantEngine(engine.finder, lambda: sam)
    assert torch.equal(mask, same.mask(pair, person=2, grow=2, feather=3, regions=regions)[0])
    assert torch.equal(bchw(preview), same.preview(pair, person=2, regions=regions))
    assert mask[..., :200].max() == 0 and mask[..., 256:].mean() > 0.3
    assert any(type(patcher.model).__name__ == "Sam" for patcher in memory.loaded_models())
    inputs = {"content": bhwc(pair), "reference": bhwc(pair), "content_regions": regions, "reference_regions": regions}
    change = cie76(bchw(node("DGPST_InstantTransfer", **inputs, person=2, reference_person=1)), pair)
    assert change[..., :200].max() == 0 and change[mask == 1].mean() > 10
    with pytest.raises(ValueError, match="2 people were found"):
        node("DGPST_InstantTransfer", **inputs, reference_person=3)


def test_unload_models_frees_dinov2(node, astronaut):
    import comfy.model_management as memory

    def held():
        return any(type(patcher.model).__name__ == "RegionFinder" for patcher in memory.loaded_models())

    node("DGPST_PortraitRegions", image=bhwc(astronaut))
    assert held()
    memory.unload_all_models()
    assert not held()


@pytest.fixture
def transfer(node):
    def run(content, reference, **options):
        return bchw(node("DGPST_InstantTransfer", content=bhwc(content), reference=bhwc(reference), **options))

    return run


def framed(image, size, top, left):
    frame = torch.full((1, image.shape[1], *size), 0.5 * (image.shape[1] == 3))
    frame[..., top : top + image.shape[2], left : left + image.shape[3]] = image
    return frame


@pytest.mark.slow
class TestRealPictures:
    """What users of similar packs have reported, through the nodes."""

    def test_a_reference_face_in_the_outer_fifth(self, transfer, astronaut, hopper):
        small = resize(hopper, (300, 256))
        aside, centred = (transfer(astronaut, framed(small, (720, 1280), 200, left)) for left in (0, 512))
        for part in ("skin", "hair"):
            mask = exemplar_mask("astronaut", astronaut, part)
            assert (mean_lab(aside, mask) - mean_lab(centred, mask)).norm() < 5

    def test_a_face_of_eight_percent_takes_the_look_and_keeps_its_features(self, node, transfer, astronaut, hopper):
        content = framed(astronaut, (1400, 1000), 700, 100)
        skin, face = (
            framed(exemplar_mask("astronaut", astronaut, "skin"), (1400, 1000), 700, 100),
            np.s_[..., 780:860, 290:360],
        )
        result = transfer(content, hopper)
        assert (mean_lab(result, skin) - mean_lab(hopper, exemplar_mask("grace_hopper", hopper, "skin"))).norm() < 8
        featureless = resize(resize(result, (70, 50)), (720, 512))
        finished = bchw(node("DGPST_Finish", original=bhwc(content), styled=bhwc(featureless)))
        assert alike(result[face], content[face]) > 0.9 and alike(finished[face], content[face]) > 0.7

    def test_hidden_pixels_on_either_side_lend_no_colour(self, node, transfer, astronaut, hopper):
        def cut_out(name, image, hidden):
            alpha = 1 - exemplar_mask(name, image, "background")
            return torch.cat([torch.where(alpha > 0, image, hidden), alpha], dim=1)

        pairs = [(cut_out("astronaut", astronaut, x), cut_out("grace_hopper", hopper, 1 - x)) for x in (0.0, 1.0)]
        first, second = (transfer(*pair) for pair in pairs)
        alpha = pairs[0][0][:, 3:]
        assert torch.equal(first[:, 3:], alpha) and torch.equal(first * alpha, second * alpha)
        warps = [bchw(node("DGPST_SemanticWarp", content=bhwc(c), reference=bhwc(r))[0]) for c, r in pairs]
        assert torch.equal(warps[0] * (alpha == 1), warps[1] * (alpha == 1))

    @pytest.mark.parametrize("size", [(360, 1024), (771, 513)])
    def test_odd_sizes_with_a_mask_of_another_size(self, transfer, astronaut, hopper, size):
        content, left = resize(astronaut, size), (torch.arange(100) < 50).float().expand(1, 37, 100)
        change = cie76(transfer(content, hopper, content_mask=left), content)[0]
        assert change[:, round(0.52 * size[1]) :].max() == 0 and change[:, : size[1] // 2].mean() > 5

    def test_blank_masks(self, transfer, astronaut, hopper, caplog):
        with caplog.at_level("INFO"):
            assert torch.equal(transfer(astronaut, hopper, content_mask=BLANK), transfer(astronaut, hopper))
        assert "counts as no mask" in caplog.text
        with pytest.raises(ValueError, match="nothing would change"):
            transfer(astronaut, hopper, content_mask=torch.zeros(1, 512, 512))

    def test_one_mask_on_both_inputs_is_a_selection(self, node, transfer, astronaut, hopper):
        left = (torch.arange(512) < 256).float().expand(1, 512, 512)
        for side in ("content", "reference"):
            both = transfer(astronaut, hopper, **{f"{side}_mask": left, f"{side}_transparency": left})
            assert torch.equal(both, transfer(astronaut, hopper, **{f"{side}_mask": left}))
        inputs = {"original": bhwc(astronaut), "styled": bhwc(astronaut).flip(3), "mask": left}
        assert torch.equal(node("DGPST_Finish", transparency=left, **inputs), node("DGPST_Finish", **inputs))
        corrected, *_ = node("DGPST_PortraitRegions", image=bhwc(astronaut), mask=left, transparency=left, hair=True)
        assert corrected[..., :250].mean() > 0.95

    def test_work_past_the_limit_is_refused_at_once(self, node):
        for image, size in ((torch.zeros(1, 2, 5000, 3), 512), (torch.zeros(1, 64, 64, 3), 8192)):
            with pytest.raises(ValueError, match="megapixels"):
                node("DGPST_WorkingSize", image=image, size=size)

    def test_batches_and_their_masks_pair_up(self, transfer, astronaut, hopper):
        contents, masks = torch.cat([astronaut.flip(3), astronaut]), seeded(2, 8, 8)
        solo = transfer(astronaut, hopper, content_mask=masks[1:])
        assert torch.equal(transfer(contents, hopper, content_mask=masks)[1:], solo)
        with pytest.raises(ValueError, match="3 for content, 2 for reference"):
            transfer(astronaut.expand(3, -1, -1, -1), contents)

    def test_a_clips_white_ending_survives_and_repeated_frames_repeat(self, transfer, astronaut, hopper):
        frame = resize(astronaut, (192, 192))
        result = transfer(torch.cat([frame.lerp(frame * 0 + 1, x) for x in (0, 0, 0.3, 0.6, 1)]), hopper, steady=True)
        assert (result[0] - result[1]).abs().max() < 0.5 / 255 and result[-1].min() > 0.99

    def test_a_grey_painting_and_a_sketch_need_no_detector(self, transfer, tanguy, hopper):
        grey = tanguy.mean(1, keepdim=True).expand_as(tanguy)
        assert cie76(transfer(grey, tanguy), tanguy).mean() < cie76(grey, tanguy).mean() / 2
        sketch = example("grace_hopper_sketch.jpg")
        assert mean_lab(transfer(sketch, hopper), exemplar_mask("grace_hopper", sketch, "skin"))[1] > 10

    def test_only_the_second_of_three_people_changes(self, transfer, astronaut, hopper):
        group, second = astronaut[..., 96:352].repeat(1, 1, 1, 3), torch.zeros(1, 512, 768)
        second[..., 256:512] = 1
        changes = [third.mean() for third in cie76(transfer(group, hopper, content_mask=second), group).chunk(3, -1)]
        assert changes[0] == changes[2] == 0 and changes[1] > 10

    def test_a_ramp_is_not_cut_to_eight_bits_and_nothing_needs_float64_or_changes_an_input(self, transfer, hopper):
        ramp = torch.linspace(0.3, 0.4, 2000).expand(1, 3, 64, 2000).clone()
        before = ramp.clone(), hopper.clone()
        with no_float64():
            result = transfer(ramp, hopper)
        assert len(result[0, 1, 32].unique()) > 1000 and all(map(torch.equal, before, (ramp, hopper)))

    def test_24_megapixels_stay_in_place(self, transfer, astronaut, hopper):
        large = resize(astronaut, (4000, 6000)).add_(0.05 * seeded(1, 1, 4000, 6000)).clamp_(0, 1)
        result, face = transfer(large, hopper), np.s_[..., 800:1200, 2400:2900]
        assert result.shape == large.shape and alike(result[face], large[face]) > 0.95

    def test_twenty_new_24_megapixel_references_hold_memory_flat(self, transfer, astronaut, hopper, pack, monkeypatch):
        ours = pack("host").__name__.removesuffix(".nodes.host")
        monkeypatch.setattr(sys.modules[f"{ours}.dgpst.models.dino"], "CELLS", 100)
        large, resident = resize(hopper, (6000, 4000)), []
        for _ in range(20):
            transfer(astronaut[..., :64, :64], large := large * 0.99)
            resident.append(psutil.Process().memory_info().rss)
        assert max(resident[15:]) < max(resident[:10]) + 100e6

    def test_a_long_batch_shows_progress_and_stops_on_cancel(self, transfer, hopper, monkeypatch):
        import comfy.model_management as memory
        import comfy.utils

        def cancel(done, total, *_, **__):
            assert (done, total) == (1, 50)
            raise memory.InterruptProcessingException

        monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", cancel)
        with pytest.raises(memory.InterruptProcessingException):
            transfer(seeded(50, 3, 32, 32), hopper)
