"""The diffusion nodes in the real ComfyUI, on the narrow stand-ins: each control."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from dgpst.diffusion.checkpoint import controlnet_names
from dgpst.diffusion.wavelet import haar_hint
from dgpst.imaging.images import resize

from support import bhwc, narrow
from support.graph import controlled, differs, lora, same
from support.locations import ORACLE


class TestStyleAdapter:
    def test_it_acts_and_leaves_the_upstream_model_alone(self, step, styled):
        before = step()
        assert differs(step(styled), before)
        assert torch.equal(step(), before)

    def test_all_sixteen_layers_fire(self, step, styled, pack, monkeypatch):
        prompt, layers = pack("host.attention").ImagePrompt, []
        attend = prompt.attend
        monkeypatch.setattr(
            prompt, "attend", lambda self, layer, *rest: layers.append(layer) or attend(self, layer, *rest)
        )
        step(styled)
        assert sorted(layers) == list(range(1, 32, 2))

    def test_two_halves_make_a_whole_and_zero_is_a_bypass(self, step, style, styled):
        assert same(step(style(style(strength=0.5), strength=0.5)), step(styled))
        assert torch.equal(step(style(strength=0)), step())

    def test_gamma_zero_is_the_contents_own_look(self, step, style, styled, astronaut):
        own = step(style(reference=astronaut))
        assert same(step(style(gamma=0.0, content=bhwc(astronaut))), own)
        half = step(style(gamma=0.5, content=bhwc(astronaut)))
        assert differs(half, own) and differs(half, step(styled))
        with pytest.raises(ValueError, match="connect content"):
            style(gamma=0.5)

    def test_the_window(self, step, style, styled):
        assert same(step(style(start_percent=0.6)), step())
        assert same(step(style(start_percent=0.1, end_percent=0.6)), step(styled))

    def test_the_attention_mask(self, step, style, styled):
        assert same(step(style(attention_mask=torch.zeros(1, 64, 64))), step(styled))
        assert same(step(style(attention_mask=torch.full((1, 33, 47), 0.5))), step(style(strength=0.5)))
        left = (torch.arange(200) < 100).float().expand(1, 150, 200)
        change = (step(style(attention_mask=left)) - step()).abs()
        assert change[..., :5].mean() > 1.5 * change[..., 5:].mean()

    def test_cfg_steers_away_from_the_blank_picture(self, step, styled):
        once, twice, thrice = (step(styled, cfg=cfg) for cfg in (1.0, 2.0, 3.0))
        assert differs(twice, once)
        assert same(thrice - twice + once, twice)

    def test_each_latent_of_a_batch_takes_its_own_picture(self, step, style, styled, hopper):
        both = style(reference=torch.cat([hopper.flip(1), hopper]))
        result = step(both, batch=2, cfg=2.0)
        assert same(result[1:], step(styled, cfg=2.0)) and differs(result[:1], result[1:])
        with pytest.raises(ValueError, match="2 style pictures for 3 latents"):
            step(both, batch=3)

    def test_it_stacks_with_another_attention_patch_in_either_order(self, step, style, styled, sd):
        def halved(model):
            from comfy.ldm.modules.attention import optimized_attention

            model = model.clone()
            model.set_model_attn2_replace(
                lambda q, k, v, o: optimized_attention(q, k, v, o["n_heads"]) / 2, "output", 5
            )
            return model

        after = step(halved(styled))
        assert same(step(style(halved(sd.model))), after)
        assert differs(after, step(styled)) and differs(after, step(halved(sd.model)))

    def test_it_stacks_with_a_lora(self, step, styled):
        import comfy.sd

        with_lora, _ = comfy.sd.load_lora_for_models(styled, None, lora(), 1.0, 0)
        assert differs(step(with_lora), step(styled))


class TestControlNet:
    def test_strength_and_window(self, node, sd, step, astronaut):
        def run(**options):
            return step(positive=controlled(node, sd, astronaut, **options)[0])

        assert differs(run(), step()) and differs(run(strength=0.4), run())
        assert torch.equal(run(strength=0), step())
        assert torch.equal(run(start_percent=0.6), step())

    @pytest.mark.parametrize("side", [32, 64, 96, 128])
    def test_the_network_gets_the_hint_of_the_picture_at_the_latents_size(self, node, sd, step, astronaut, side):
        """Shrinking is antialiased. Enlarging is ComfyUI's plain bicubic, which is a little sharper than Pillow's."""
        picture, seen = resize(astronaut, (64, 64)), []
        with sd.control_net.control_model.input_hint_block.register_forward_pre_hook(lambda _, x: seen.append(x[0])):
            step(positive=controlled(node, sd, picture)[0], size=(side // 8,) * 2)
        fitted = F.interpolate(picture, side, mode="bicubic", antialias=side < 64).clamp(0, 1)
        assert same(seen[0], haar_hint(fitted))

    def test_both_prompts_share_one_control_and_the_loaded_one_is_untouched(self, node, sd, astronaut):
        positive, negative = controlled(node, sd, astronaut)
        assert positive[0][1]["control"] is negative[0][1]["control"]
        assert "control" not in sd.text[0][1] and sd.control_net.upscale_algorithm == "nearest-exact"

    def test_an_rgb_controlnet_is_refused(self, node, sd, astronaut, monkeypatch):
        monkeypatch.setattr(sd.control_net.control_model.input_hint_block[0], "in_channels", 3)
        with pytest.raises(ValueError, match="takes 3 hint channels"):
            controlled(node, sd, astronaut)


class TestWarp:
    @pytest.fixture
    def inputs(self, sd, astronaut, hopper):
        pictures = {"content": bhwc(resize(astronaut, (67, 93))), "reference": bhwc(resize(hopper, (80, 64)))}
        models = {"model": sd.model, "vae": sd.vae, "clip_vision": sd.clip_vision, "adapters": sd.adapters}
        return pictures | models | {"conditioning": sd.text}

    def test_odd_sizes_keep_their_size_and_the_model_its_behaviour(self, node, step, inputs):
        before = step()
        warped, confidence = node("DGPST_SemanticWarp", **inputs)
        assert warped.shape == (1, 67, 93, 3) and confidence.shape == (1, 67, 93)
        assert torch.equal(step(), before)

    def test_a_missing_input_is_named(self, node, inputs):
        with pytest.raises(ValueError, match="also need vae"):
            node("DGPST_SemanticWarp", **inputs | {"vae": None})

    def test_other_models_are_refused(self, node, sd, inputs, monkeypatch):
        monkeypatch.setitem(sd.clip_vision.config, "hidden_size", 1024)
        with pytest.raises(ValueError, match=r"1024 wide.*ViT-H"):
            node("DGPST_SemanticWarp", **inputs)
        monkeypatch.setitem(sd.model.model.model_config.unet_config, "in_channels", 9)
        with pytest.raises(ValueError, match="inpainting"):
            node("DGPST_SemanticWarp", **inputs)
        monkeypatch.setitem(sd.model.model.model_config.unet_config, "context_dim", 2048)
        with pytest.raises(ValueError, match=r"another kind of model; an SD 1\.5"):
            node("DGPST_SemanticWarp", **inputs)


class TestLoader:
    def test_the_memory_manager_holds_and_frees_the_adapters(self, sd):
        import comfy.model_management as memory

        sd.adapters.style.loaded()
        assert sd.adapters.style.patcher in memory.loaded_models()
        memory.unload_all_models()
        assert sd.adapters.style.patcher not in memory.loaded_models()

    @pytest.mark.parametrize("lost", ["controlnet_mid_block.bias", "conv_in.weight", "time_embedding.linear_2.bias"])
    def test_an_incomplete_controlnet_is_refused(self, pack, narrow_standins, lost):
        weights = load_file(narrow_standins / narrow.WEIGHTS / "diffusion_pytorch_model.safetensors")
        del weights[lost]
        with pytest.raises(ValueError, match="lacks tensors"):
            pack("host.controlnet").build(weights)

    def test_the_expected_tensors_are_the_authors(self):
        assert controlnet_names() == json.loads((ORACLE / "shapes.json").read_text())["controlnet"].keys()

    @pytest.mark.parametrize("misnamed", [False, True])
    def test_it_does_not_matter_whether_comfyui_empties_the_dict(self, pack, narrow_standins, monkeypatch, misnamed):
        import comfy.controlnet

        load = comfy.controlnet.load_controlnet_state_dict
        monkeypatch.setattr(comfy.controlnet, "load_controlnet_state_dict", lambda weights: load(dict(weights)))
        weights = load_file(narrow_standins / narrow.WEIGHTS / "diffusion_pytorch_model.safetensors")
        if misnamed:
            weights["conv_in.base"] = weights.pop("conv_in.bias")
            with pytest.raises(ValueError, match="lacks tensors"):
                pack("host.controlnet").build(weights)
        else:
            built = pack("host.controlnet").build(weights).control_model
            assert torch.equal(built.input_blocks[0][0].bias, weights["conv_in.bias"].float())

    @pytest.mark.parametrize("place", ["CelebA_default/CelebA_default", "CelebA_default/x", "download/CelebA_default"])
    def test_the_authors_folder_is_used_a_level_deeper(self, pack, narrow_standins, place):
        import folder_paths

        loaders, folder = pack("loaders"), Path(folder_paths.models_dir, "dgpst", place)
        folder.parent.mkdir(exist_ok=True)
        folder.symlink_to(narrow_standins / narrow.WEIGHTS)
        try:
            assert loaders.AUTHORS_FILE in loaders.WeightsLoader.define_schema().inputs[0].options
            assert loaders._folder(loaders.AUTHORS_FILE) == loaders._folder("CelebA_default") == folder
            assert place in loaders.WeightsLoader.validate_inputs("another/latest_checkpoint.pth")
        finally:
            folder.unlink()

    def test_a_missing_folder_names_where_it_was_sought(self, pack, narrow_standins):
        message = pack("loaders").WeightsLoader.validate_inputs("elsewhere")
        assert str(narrow_standins / "dgpst") in message and "drive.google.com" in message


def test_a_second_latent_is_inverted_as_if_alone_and_a_new_one_leaves_the_first_alone(node, plain, pack, monkeypatch):
    unet, inverted = pack("host.unet"), []
    invert, inverse = unet.invert, plain.inverse | {"model": plain.model.clone()}
    monkeypatch.setattr(unet, "invert", lambda *given: inverted.append(given[2]) or invert(*given))
    for first, second, steps in ((0, 1, 3), (0, 0, 3), (1, 0, 3), (1, 0, 5)):
        latents = {"latent": plain.clean[first], "second_latent": plain.clean[second], "sampling_steps": steps}
        ours, _, theirs = node("DGPST_DDIMInverse", **inverse | latents)
        for found, number in ((ours, first), (theirs, second)):
            assert same(found["samples"], (plain.ours, plain.theirs)[number]["samples"]) == (steps == 3)
    assert len(inverted) == 2 + 1 + 2 + 2
