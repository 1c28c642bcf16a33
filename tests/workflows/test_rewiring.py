"""A rewired template gives the right picture, or is refused with the remedy by the node at fault."""

import json
from functools import partial

import pytest
import torch

from dgpst import Settings, write_picture
from dgpst.imaging.images import resize

from support import cie76, psnr
from support.locations import RELEASED, ROOT
from support.server import BRIEFLY, RefusedError, every_node, write_frames

pytestmark = pytest.mark.slow
FULL = ROOT / "workflows/dgpst_full_resolution.json"
TEMPLATES = [*sorted((ROOT / "workflows").glob("*.json")), RELEASED / "0.2.0/dgpst_full_resolution.json"]
SAME_DB = 45


@pytest.fixture(scope="module")
def small(editor, astronaut, hopper, tanguy):
    """Pictures that have the working size already, by their loaders' titles."""
    head = astronaut[..., :256, 100:356]
    sizes = {"Content": (head, (64, 64)), "Reference": (hopper, (80, 64)), "Second reference": (tanguy, (80, 64))}
    pictures = {title: (resize(*pair) * 255).round() / 255 for title, pair in sizes.items()}
    for title, picture in pictures.items():
        write_picture(editor.base / f"input/small {title}.png", picture)
    write_frames(editor.base / "input/small Content.mp4", pictures["Content"])
    return pictures


def opened(editor, small, template):
    widget = "file" if template.parent.name == "workflows" and template.stem != "dgpst_paper" else "image"
    files = {
        f"{title}.{widget}": f"small {title}.png"
        for title in small
        if (title, template.stem[-4:]) != ("Content", "clip")
    }
    editor.open(template).prompt(BRIEFLY | files | {"LoadVideo.file": "small Content.mp4"})
    return editor


def same(first, second):
    return first.shape == second.shape and psnr(first, second) > SAME_DB


def refusal(template, node):
    """What bypassing this node must be refused with, if it must."""
    if template.stem == "instant_look" and node.get("title", "").lower().endswith("reference"):
        return "Connect a reference"
    is_only_inverse = node["type"] == "DGPST_DDIMInverse" and "title" not in node
    sources = ("DGPST_LoadPortrait", "DGPST_Loader", "DGPST_VideoFrame")
    if node["type"] in sources or node.get("title") == "DDIM Inverse (content)" or is_only_inverse:
        return "Required input is missing"
    if node["type"] == "DGPST_DDIMInverse":
        return "Latent Init: .*the reference latent is a clean picture; give the reference its own DDIM Inverse"
    if node["type"] == "DGPST_PortraitRegions" and template.stem == "dgpst_regions":
        return "Warp: Only one picture has regions; give them for both"
    return None


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_each_of_our_nodes_bypassed_in_turn(editor, small, template):
    whole, photo = opened(editor, small, template).run(), small["Content"]
    for node in (node for node in every_node(json.loads(template.read_text())) if node["type"].startswith("DGPST_")):
        kind = node["type"].removeprefix("DGPST_")
        editor.bypass(node["id"])
        if words := refusal(template, node):
            with pytest.raises(RefusedError, match=words):
                editor.run()
            continue
        run = editor.run()
        if kind in ("InstantFolder", "InstantVideo"):
            assert whole.saved and not run.saved
            continue
        saved, before = run.saved[-1], whole.saved[-1]
        if kind in ("Speed", "CloseUp", "WorkingSize"):
            # A video's encoder makes much of a small difference.
            assert same(run.decoded[-1], whole.decoded[-1]) and (same(saved, before) or template.stem == "dgpst_clip")
        elif kind == "Finish":
            assert same(run.decoded[-1], whole.decoded[-1])
            if template.stem != "dgpst_clip":
                assert same(torch.nn.functional.interpolate(saved[:, :3], size=64), run.decoded[-1])
        elif kind == "InstantTransfer" and template.stem in ("instant", "instant_sweep"):
            assert torch.equal(saved, photo)
        elif kind == "PortraitRegions":
            assert (cie76(saved, photo) > 2).sum() > 1.5 * (cie76(before, photo) > 2).sum()
        elif kind in ("SaveLook", "SaveLUT"):
            assert torch.equal(saved, before)
        elif kind == "MakeLook":
            prompt = editor.prompt({})
            source = prompt[first(prompt, "DGPST_InstantTransfer")]["inputs"]["reference"][0]
            assert source == first(prompt, "DGPST_MakeLook") and not torch.equal(saved, before)
        elif kind == "InstantTransfer":
            assert not torch.equal(saved, before), node
        else:
            assert not same(run.decoded[-1], whole.decoded[-1]) and not same(saved, photo), node
        if kind == "SemanticWarp" and template.stem != "dgpst_blend":
            assert same(run.warped[0], small["Reference"])


@pytest.mark.parametrize(
    ("kind", "without"),
    [
        ("DGPST_LatentInit", {"latent_method": "content"}),
        ("DGPST_HaarControlNetApply", {"control_strength": 0.0}),
        ("DGPST_StyleAdapter", {"style_strength": 0.0}),
    ],
)
def test_a_bypassed_step_gives_the_papers_ablation(editor, small, narrow_engine, kind, without):
    [node] = (node for node in every_node(json.loads(FULL.read_text())) if node["type"] == kind)
    settings = Settings(size=64, inversion_steps=2, sampling_steps=3, **without)
    expected = narrow_engine.generate(small["Content"], small["Reference"], settings)
    assert same(opened(editor, small, FULL).bypass(node["id"]).run().decoded[0], expected)


def first(prompt, kind):
    return next(key for key, node in prompt.items() if node["class_type"] == kind)


def add(prompt, kind, **inputs):
    prompt[key := f"9{len(prompt)}"] = {"class_type": kind, "inputs": inputs, "_meta": {"title": kind}}
    return [key, 0]


def insert(prompt, before, socket, kind, takes="samples", **inputs):
    """A stock node in front of a socket."""
    target = prompt[first(prompt, before)]["inputs"]
    target[socket] = add(prompt, kind, **{takes: target[socket]}, **inputs)


def plain_model(prompt):
    prompt[first(prompt, "SamplerCustom")]["inputs"]["model"] = [first(prompt, "CheckpointLoaderSimple"), 0]


def ksampler(prompt, latent=None):
    inputs = prompt[first(prompt, "SamplerCustom")]["inputs"]
    links = {name: inputs[name] for name in ("model", "positive", "negative")}
    options = {"seed": 0, "steps": 2, "cfg": 1, "sampler_name": "euler", "scheduler": "normal", "denoise": 0.5}
    return add(prompt, "KSampler", **links, **options, latent_image=latent or inputs["latent_image"])


def decode(prompt, latent):
    prompt[first(prompt, "VAEDecode")]["inputs"]["samples"] = latent


def repeat(prompt, before="SamplerCustom", socket="latent_image"):
    insert(prompt, before, socket, "RepeatLatentBatch", amount=2)


def switch(prompt, socket="latent_image"):
    target = prompt[first(prompt, "SamplerCustom")]["inputs"]
    target[socket] = add(prompt, "ComfySwitchNode", switch=False, on_false=target[socket], on_true=target[socket])


def batch(prompt):
    """Of the starting latent and the warped reference's."""
    other = prompt[first(prompt, "DGPST_LatentInit")]["inputs"]["reference"]
    insert(prompt, "SamplerCustom", "latent_image", "LatentBatch", "samples1", samples2=other)


def mask_left(prompt):
    solid = {"width": 64, "height": 64, "value": 0.0}, {"width": 32, "height": 64, "value": 1.0}
    parts = dict(zip(("destination", "source"), (add(prompt, "SolidMask", **one) for one in solid), strict=True))
    mask = add(prompt, "MaskComposite", **parts, x=0, y=0, operation="add")
    insert(prompt, "DGPST_DDIMInverse", "latent", "SetLatentNoiseMask", mask=mask)


class TestSamplers:
    @pytest.fixture
    def run(self, editor, small):
        opened(editor, small, FULL)
        return lambda *steps: editor.run(rewire=lambda prompt: [step(prompt) for step in steps], again=True).decoded

    def test_an_unused_ksampler_is_no_fault_cached_or_not(self, editor, run):
        editor.prompt({"gamma": 0.77})
        assert same(run(ksampler)[0], run()[0]) and run(ksampler)

    @pytest.mark.parametrize(
        "before",
        [(), (plain_model,), (repeat,), (plain_model, repeat, switch, repeat, partial(switch, socket="model"))],
        ids=["as it is", "plain", "repeated", "switched"],
    )
    def test_a_ksampler_is_refused_after_a_cached_inversion(self, run, before):
        run()
        with pytest.raises(RefusedError, match=r"^KSampler: .*would add noise again"):
            run(*before, lambda prompt: decode(prompt, ksampler(prompt)))

    def test_a_guider_on_the_plain_model_is_checked_too(self, run):
        def advanced(prompt):
            inputs = prompt[first(prompt, "SamplerCustom")]["inputs"]
            guider = add(prompt, "BasicGuider", model=inputs["model"], conditioning=inputs["positive"])
            links = {name: inputs[name] for name in ("sampler", "sigmas", "latent_image")}
            noise = add(prompt, "RandomNoise", noise_seed=0)
            decode(prompt, add(prompt, "SamplerCustomAdvanced", guider=guider, noise=noise, **links))

        with pytest.raises(RefusedError, match=r"^SamplerCustomAdvanced: .*would add noise again"):
            run(plain_model, advanced)

    def test_a_hires_pass_after_the_sampler_may_add_noise(self, run):
        def hires(prompt):
            sampled = [first(prompt, "SamplerCustom"), 0]
            larger = add(prompt, "LatentUpscaleBy", samples=sampled, upscale_method="bicubic", scale_by=1.5)
            decode(prompt, ksampler(prompt, larger))

        assert run(hires)[0].shape[2:] == run(plain_model, hires)[0].shape[2:] == (96, 96)

    def test_the_noise_mask_passes_latent_nodes_and_reaches_a_plain_model(self, run):
        [masked], [unmasked] = run(mask_left), run()
        assert not same(masked, unmasked)
        for between in (repeat, lambda prompt: repeat(prompt, "DGPST_LatentInit", "content")):
            assert [same(one, masked) for one in run(mask_left, between)] == [True, True]
        assert same(run(mask_left, repeat, switch, repeat)[3], masked) and same(run(mask_left, batch)[0], masked)
        assert not same(run(mask_left, plain_model)[0], run(plain_model)[0])

    def test_a_flip_runs_without_a_noise_mask_and_is_refused_with_one(self, run):
        def flip(prompt):
            insert(prompt, "SamplerCustom", "latent_image", "LatentFlip", flip_method="y-axis: horizontally")

        assert not same(run(flip)[0], run()[0])
        with pytest.raises(RefusedError, match=r"^SamplerCustom: .*put that latent node before DDIM Inverse"):
            run(mask_left, flip)

    def test_a_clean_latent_on_the_inversions_sigmas_is_refused(self, editor, run):
        def clean(prompt):
            prompt[first(prompt, "SamplerCustom")]["inputs"]["latent_image"] = [first(prompt, "VAEEncode"), 0]

        editor.prompt({"sampling_steps": 30})
        with pytest.raises(RefusedError, match=r"^SamplerCustom: .*the sampler's is clean"):
            run(clean)

    def test_a_finish_needs_its_own_pictures_close_up(self, run):
        def unlink(prompt):
            del prompt[first(prompt, "DGPST_Finish")]["inputs"]["close_up"]

        def swap(prompt):
            link = prompt[first(prompt, "DGPST_Finish")]["inputs"]["close_up"]
            link[0] = next(key for key, node in prompt.items() if node["_meta"]["title"] == "Close-Up (reference)")

        for mistake in (unlink, swap):
            with pytest.raises(RefusedError, match=r"Finish: .*connect close_up from the original's Close-Up"):
                run(mistake)

    def test_a_second_latent_that_is_used_but_not_given_is_named(self, run):
        def unlink(prompt):
            del prompt[first(prompt, "DGPST_DDIMInverse")]["inputs"]["second_latent"]

        with pytest.raises(RefusedError, match="DDIM Inverse has no second_latent"):
            run(unlink)

    def test_a_linked_gamma_is_held_to_its_range(self, run):
        def fifty(prompt):
            prompt[first(prompt, "DGPST_LatentInit")]["inputs"]["gamma"] = add(prompt, "PrimitiveFloat", value=50.0)

        with pytest.raises(RefusedError, match=r"Latent Init: The gamma is 50.0; it must be from 0 to 1"):
            run(fifty)


def test_no_part_switched_on_is_a_fault_only_where_the_mask_is_used(editor, small):
    opened(editor, small, ROOT / "workflows/dgpst_regions.json").run({"Reference regions.hair": False})
    with pytest.raises(RefusedError, match=r"^Content regions: No part is switched on"):
        editor.run({"Content regions.hair": False})
