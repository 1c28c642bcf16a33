"""The nodes that need no diffusion weights, in the real ComfyUI, on the real DINOv2."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import bchw, bhwc, exemplar_mask, mean_lab, tiny_parser

from dgpst.images import resize
from dgpst.parts import PARTS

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
    small = node("DGPST_WorkingSize", image=result, size=128)
    assert torch.equal(
        node("DGPST_Finish", original=bhwc(astronaut), styled=small, transparency=hidden)[..., 3], 1 - hidden
    )


def test_the_warp_works_alone_on_dinov2(node, astronaut, hopper):
    warped, confidence = node("DGPST_SemanticWarp", content=bhwc(astronaut), reference=bhwc(hopper))
    ours, theirs = exemplar_mask("astronaut", astronaut, "skin"), exemplar_mask("grace_hopper", hopper, "skin")
    assert (mean_lab(bchw(warped), ours) - mean_lab(hopper, theirs)).norm() < 10
    assert confidence[ours[0] > 0.5].mean() > confidence[:, 400:, 350:].mean()


class TestRegions:
    def test_the_mask_is_the_chosen_parts_at_the_pictures_size(self, node, astronaut):
        image = resize(astronaut, (1001, 900))
        mask, regions = node("DGPST_PortraitRegions", image=bhwc(image), hair=True, clothes=True, skin=False)
        assert mask.shape == (1, 1001, 900) and regions.shape[1] == len(PARTS)
        assert iou(mask, exemplar_mask("astronaut", image, "hair", "clothes")) > 0.9

    def test_every_part_can_be_chosen(self, node):
        import nodes

        assert set(PARTS) < set(nodes.NODE_CLASS_MAPPINGS["DGPST_PortraitRegions"].INPUT_TYPES()["required"])

    def test_a_painted_mask_corrects_the_map(self, node, astronaut):
        _, regions = node("DGPST_PortraitRegions", image=bhwc(astronaut))
        corner = torch.zeros(1, 100, 100)
        corner[:, :30, 70:] = 1
        mask, _ = node(
            "DGPST_PortraitRegions", image=bhwc(astronaut), regions=regions, mask=corner, mask_is="hat", hat=True
        )
        assert iou(mask, resize(corner[None], (512, 512))) > 0.9

    @pytest.mark.parametrize("mode", ["L", "P", "RGB"])
    def test_a_label_map_replaces_the_parser(self, node, astronaut, mode):
        import folder_paths

        numbers = np.random.default_rng(0).integers(0, 19, (512, 512), dtype=np.uint8)
        Image.fromarray(numbers).convert(mode).save(Path(folder_paths.get_input_directory(), "labels.png"))
        mask, _ = node("DGPST_PortraitRegions", image=bhwc(astronaut), label_map="labels.png", lips=True)
        assert torch.equal(mask[0] == 1, torch.from_numpy(np.isin(numbers, (11, 12))))

    def test_a_segformer_is_read_from_its_folder(self, node, astronaut):
        import folder_paths

        tiny_parser(Path(folder_paths.models_dir, "face_parsing/mine"), says=13)
        mask, _ = node("DGPST_PortraitRegions", image=bhwc(astronaut), parser="mine", hair=True)
        assert mask.min() == 1


def test_unload_models_frees_dinov2(node, astronaut):
    import comfy.model_management as memory

    def held():
        return any(type(patcher.model).__name__ == "RegionFinder" for patcher in memory.loaded_models())

    node("DGPST_PortraitRegions", image=bhwc(astronaut))
    assert held()
    memory.unload_all_models()
    assert not held()
