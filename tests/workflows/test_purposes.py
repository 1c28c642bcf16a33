"""Each workflow does what it is for, in the real frontend: today's template, and the one that each release shipped.

The diffusion ones run on the narrow stand-ins, whose pictures are noise, so they are held to the Python API's.
"""

from dataclasses import replace
from functools import cache

import pytest
import torch
import torch.nn.functional as F

from dgpst import Amounts, Look, Settings, read_picture
from dgpst.imaging.colour import to_lab
from dgpst.imaging.finish import finish
from dgpst.imaging.images import resize, size_of

from support import alike, cie76, example, exemplar_mask, mean_lab, psnr
from support.locations import RELEASED, ROOT
from support.server import BRIEFLY, VIDEO, read_frames

pytestmark = pytest.mark.slow
BRIEF = Settings(size=64, inversion_steps=2, sampling_steps=3)
SAME_DB = 45
"""Saving with 8 bits alone gives 53."""


def purpose(name, today=None):
    """The test gets `workflow` open in the editor. `today` names the template that took over the job."""
    places = {"today": ROOT / "workflows"} | {folder.name: folder for folder in sorted(RELEASED.iterdir())}
    found = {label: folder / f"{name}.json" for label, folder in places.items() if (folder / f"{name}.json").exists()}
    found |= {"today": places["today"] / f"{today}.json"} if today else {}
    return pytest.mark.parametrize("workflow", list(found.values()), ids=list(found), indirect=True)


@pytest.fixture
def workflow(request, editor):
    return editor.open(request.param)


COLOURISE = {"Content.file": "dgpst_grace_hopper_grey.jpg", "Reference.file": "dgpst_astronaut.png", "light": 0}


def pinned(name):
    """What 0.2.0's sampler gave on the narrow stand-ins. The diffusion engine's pictures do not change."""
    return read_picture(RELEASED / f"0.2.0/decoded/{name}.png").pixels


def same(found, expected):
    return psnr(found, expected) > SAME_DB


@pytest.fixture(scope="module")
def generate(narrow_engine, astronaut, hopper):
    @cache
    def run(content=astronaut, reference=hopper, **changes):
        return narrow_engine.generate(content, reference, replace(BRIEF, **changes))

    return run


@pytest.fixture(scope="module")
def styled(engine, astronaut, hopper):
    return engine.transfer(astronaut, hopper)


@pytest.fixture(scope="module")
def grey():
    return example("grace_hopper_grey.jpg")


@pytest.fixture(scope="module")
def frames(editor):
    return read_frames(editor.base / "input" / VIDEO)


def assert_colourised(result, grey):
    before, after = to_lab(grey), to_lab(result)
    light, colour = (after - before)[:, 0].abs().mean(), after[:, 1:].norm(dim=1).mean()
    assert before[:, 1:].abs().max() < 1 and colour > 5 and light < colour / 10


def assert_only_these_changed(result, astronaut, *parts):
    inside, change = exemplar_mask("astronaut", astronaut, *parts), cie76(result, astronaut)[None]
    far = F.max_pool2d(inside, 41, 1, 20) == 0
    if "clothes" in parts:
        # The helmet in front of her may count as clothes or as backdrop.
        far[..., 340:, 275:] = False
    assert (change[far] == 0).float().mean() > 0.99
    for part in parts:
        assert change[exemplar_mask("astronaut", astronaut, part) > 0.9].mean() > 5


class TestDiffusion:
    @purpose("dgpst_paper")
    def test_paper_saves_the_samplers_picture_with_the_authors_crop(self, workflow, generate):
        [saved] = workflow.run(BRIEFLY).saved
        assert same(saved, pinned("paper")) and same(saved, generate(framing="centre_crop"))
        assert not same(saved, generate())

    @purpose("dgpst_full_resolution")
    def test_full_resolution_puts_the_look_on_the_originals_detail(self, workflow, generate, astronaut):
        run = workflow.run(BRIEFLY)
        [saved], [decoded] = run.saved, run.decoded
        assert same(decoded, pinned("full_resolution")) and same(saved, finish(astronaut, generate()))
        assert cie76(saved, astronaut).mean() > 10
        assert alike(saved, astronaut) > 10 * alike(resize(decoded, size_of(astronaut)), astronaut).abs()

    def test_a_small_face_is_styled_in_close_up_as_the_api_does(
        self, editor, narrow_engine, generate, astronaut, hopper
    ):
        run = editor.open(ROOT / "workflows/dgpst_full_resolution.json").run(BRIEFLY | {"whole_frame": False})
        assert same(run.saved[0], narrow_engine.transfer(astronaut, hopper, settings=BRIEF))
        assert not same(run.decoded[0], generate()) and run.saved[0].shape == astronaut.shape
        assert same(editor.run({"raw": True}).saved[0], generate())

    @purpose("dgpst_blend")
    def test_blend_lies_between_the_two_references(self, workflow, narrow_engine, generate, astronaut, hopper, tanguy):
        run = workflow.run(BRIEFLY)
        first, second = (narrow_engine.warp(astronaut, reference, BRIEF) for reference in (hopper, tanguy))
        assert same(run.warped[0], (first + second) / 2) and same(run.decoded[0], pinned("blend"))
        [all_second] = workflow.run({"blend_factor": 1}).saved
        assert same(all_second, finish(astronaut, generate(reference=tanguy))) and not same(run.saved[0], all_second)

    @purpose("dgpst_gamma_sweep")
    def test_gamma_sweep_saves_one_picture_for_each_gamma(self, workflow, generate, astronaut):
        run = workflow.run(BRIEFLY)
        for saved, gamma in zip(run.saved, (0.3, 0.6, 1.0), strict=True):
            assert same(saved, finish(astronaut, generate(gamma=gamma)))
        assert same(run.decoded[0], pinned("gamma_sweep")) and not same(*run.saved[:2])

    @purpose("dgpst_cross_domain")
    def test_cross_domain_styles_from_the_unwarped_sketch_and_keeps_the_new_texture(
        self, workflow, generate, astronaut
    ):
        run, sketch = workflow.run(BRIEFLY), example("grace_hopper_sketch.jpg")
        styled, [saved] = generate(reference=sketch, unwarped_style=True, control_strength=0.4), run.saved
        assert same(run.decoded[0], pinned("cross_domain")) and same(run.decoded[0], styled)
        assert not same(styled, generate(reference=sketch, control_strength=0.4))
        # 0.2.0's copy saves the sampler's own picture.
        assert same(saved, styled if saved.shape == styled.shape else finish(astronaut, styled, Amounts(medium=1)))

    @purpose("dgpst_colourise", today="dgpst_full_resolution")
    def test_colourise_adds_colour_and_keeps_the_lightness(self, workflow, generate, grey, astronaut):
        run, styled = workflow.run(BRIEFLY | COLOURISE), generate(grey, astronaut)
        assert same(run.decoded[0], pinned("colourise")) and same(run.saved[0], finish(grey, styled, Amounts(light=0)))
        assert_colourised(run.saved[0], grey)

    @purpose("dgpst_regions")
    def test_regions_changes_the_hair_alone_in_the_warp_and_the_result(self, workflow, astronaut):
        run = workflow.run(BRIEFLY)
        assert_only_these_changed(run.saved[0], astronaut, "hair")
        assert_only_these_changed(
            workflow.run({"Content regions.clothes": True}).saved[0], astronaut, "hair", "clothes"
        )
        small = resize(astronaut, (64, 64))
        moved = cie76(run.warped[0], small)[None]
        assert moved[exemplar_mask("astronaut", small, "clothes") > 0.9].mean() < 0.5

    @purpose("dgpst_lora_upscale")
    def test_the_lora_acts_on_sampling_alone_and_the_result_is_upscaled(self, workflow, generate):
        run, without = workflow.run(BRIEFLY), workflow.run({"strength_model": 0})
        assert same(without.decoded[0], generate()) and not same(run.decoded[0], generate())
        assert torch.equal(run.warped[0], without.warped[0]) and same(run.decoded[0], pinned("lora_upscale"))
        assert same(run.saved[0], F.interpolate(run.decoded[0], scale_factor=4))

    @purpose("dgpst_clip")
    def test_a_keyframes_look_spreads_over_the_video(self, workflow, frames):
        run = workflow.run(BRIEFLY)
        [video], keyframe = run.saved, finish(frames[:1], run.decoded[0])
        assert video.shape == frames.shape
        wanted = to_lab(keyframe).mean((2, 3))
        before, after = ((to_lab(x).mean((2, 3)) - wanted).norm(dim=1) for x in (frames, video))
        assert (after < before / 3).all()


class TestInstant:
    @purpose("instant")
    def test_instant_is_the_engine_and_each_setting_keeps_its_meaning(
        self, workflow, engine, styled, astronaut, hopper
    ):
        [saved] = workflow.run().saved
        assert cie76(saved, astronaut).mean() > 10 and cie76(saved, styled).mean() < 0.5
        workflow.screenshot("instant")
        [saved] = workflow.run(
            {"strength": 0.8, "colour": 0.6, "light": 0.3, "keep_complexion": True, "size": 256}
        ).saved
        expected = engine.transfer(astronaut, hopper, Amounts(0.8, 0.6, 0.3), keep_complexion=True, size=256)
        assert cie76(saved, expected).mean() < 0.5

    @purpose("instant_medium")
    def test_medium_repaints_with_the_references_marks(self, workflow, engine, hopper, tanguy):
        [saved], expected = workflow.run().saved, engine.transfer(hopper, tanguy, Amounts(medium=1))
        assert cie76(saved, expected).mean() < 0.3 * cie76(saved, engine.transfer(hopper, tanguy)).mean()

    @purpose("instant_drawing")
    def test_drawing_gets_a_wash(self, workflow, engine, astronaut):
        [saved], sketch = workflow.run().saved, example("grace_hopper_sketch.jpg")
        assert cie76(saved, engine.transfer(sketch, astronaut, Amounts(light=0))).mean() < 0.5
        assert cie76(saved, sketch).mean() > 10

    @purpose("instant_blend")
    def test_blend_lies_between_the_two_references(self, workflow, engine, styled, astronaut, tanguy):
        [saved], second = workflow.run({"blend_factor": 0.25}).saved, engine.transfer(astronaut, tanguy)
        assert cie76(saved, styled.lerp(second, 0.25)).mean() < 0.5 < 3 < cie76(saved, styled).mean()

    @purpose("instant_colourise", today="instant")
    def test_colourise_gives_skin_its_colour_and_keeps_the_lightness(self, workflow, grey, astronaut):
        [saved] = workflow.run(COLOURISE).saved
        assert_colourised(saved, grey)
        ours, theirs = exemplar_mask("grace_hopper", grey, "skin"), exemplar_mask("astronaut", astronaut, "skin")
        assert (mean_lab(saved, ours) - mean_lab(astronaut, theirs))[1:].norm() < 5

    @purpose("instant_regions")
    def test_regions_takes_hair_from_one_and_lips_from_another(self, workflow, astronaut):
        [saved], [other_lips] = workflow.run().saved, workflow.load("Second reference", "content.png").run().saved
        assert_only_these_changed(saved, astronaut, "hair", "lips")
        hair, lips = (exemplar_mask("astronaut", astronaut, part)[0] > 0.9 for part in ("hair", "lips"))
        assert cie76(saved, other_lips)[hair].max() == 0 and cie76(saved, other_lips)[lips].mean() > 3

    @purpose("instant_shoot")
    def test_a_shoot_takes_one_look_and_keeps_each_complexion(
        self, workflow, engine, astronaut, hopper, tanguy, request
    ):
        options = {"take": "grade"} if request.node.callspec.id == "today" else {"keep_complexion": True}
        saved = sorted(workflow.run().saved, key=size_of)
        for result, content in zip(saved, (astronaut, hopper), strict=True):
            assert cie76(result, engine.transfer(content, tanguy, **options)).mean() < 0.5
            assert cie76(result, content).mean() > 10

    @purpose("instant_sweep")
    def test_a_sweep_goes_each_share_of_the_way(self, workflow, styled, astronaut, request):
        run = workflow.run()
        shares = [cie76(saved, astronaut).mean() / cie76(styled, astronaut).mean() for saved in run.saved]
        assert shares == pytest.approx([0.3, 0.6, 1], abs=0.08)
        if request.node.callspec.id == "today":
            assert [file.name.split("-")[1].split("_")[0] for file in run.files] == ["0.3", "0.6", "1"]

    @purpose("instant_clip")
    def test_a_video_takes_the_look_in_every_frame_and_is_steadied(self, workflow, engine, frames, hopper):
        [video], wanted = workflow.run().saved, engine.transfer(frames[:1], hopper)
        assert video.shape == frames.shape and cie76(video, frames).mean((1, 2)).min() > 10
        assert cie76(video[:1], wanted).mean() < cie76(frames[:1], wanted).mean() / 5
        assert all(node["inputs"].get("steady", True) for node in workflow.prompt({}).values())

    @purpose("instant_look")
    def test_a_mixed_look_is_saved_with_its_lut(self, workflow, engine, astronaut, hopper, tanguy):
        [saved], folder = workflow.run().saved, workflow.base / "output/DGPST"
        mixed = Look.of(astronaut) + Look.of(tanguy, parts="background,clothes")
        assert cie76(saved, engine.transfer(hopper, mixed)).mean() < 0.5
        assert Look.load(next(folder.glob("*.look"))).shares() == mixed.shares()
        assert next(folder.glob("*.cube")).read_text().startswith("LUT_3D_SIZE 33\n")


def test_every_workflow_has_a_purpose_here():
    tests = (test for kind in (TestDiffusion, TestInstant) for test in vars(kind).values())
    tried = {file for test in tests for mark in getattr(test, "pytestmark", ()) for file in mark.args[1]}
    assert tried == {*(ROOT / "workflows").glob("*.json"), *RELEASED.glob("*/[di]*.json")}
