"""The diffusion nodes in the real ComfyUI, on stand-in weights: the oracle's stages, then each control."""

import pytest
import torch
from support import assert_stage, bchw, bhwc, psnr, relative_error
from support.graph import LATENT_SCALE, controlled, differs, noisy, same, sample, unit
from support.server import lora

from dgpst.diffusion.wavelet import haar_hint
from dgpst.imaging.images import resize


class TestOracle:
    @pytest.fixture
    def styled(self, sd, pack, oracle):
        prompt = sd.adapters.style.loaded().prompt(oracle["style_tokens"])
        return pack("host.attention").PromptPatch(prompt, prompt).applied_to(sd.model)

    def test_text(self, sd, oracle):
        assert_stage("text", sd.text[0][0], oracle["text"])

    def test_clip(self, sd, pack, oracle):
        hidden = pack("host.models").clip_hidden(sd.clip_vision, oracle["reference_clip_pixels"])
        assert_stage("CLIP", hidden, oracle["reference_clip_hidden"])

    def test_projections(self, sd, oracle):
        semantic, style = sd.adapters.semantic.loaded(), sd.adapters.style.loaded()
        tokens = semantic.tokens(oracle["reference_clip_hidden"])
        assert_stage("semantic projection", tokens, oracle["reference_semantic_tokens"])
        assert_stage("style projection", style.tokens(oracle["warped_clip_hidden"]), oracle["style_tokens"])

    def test_encode(self, node, sd, oracle):
        pixels = node("DGPST_WorkingSize", image=bhwc(oracle["content"]), size=0)
        assert_stage("encode", unit(node("VAEEncode", vae=sd.vae, pixels=pixels), 0), oracle["content_latent"])

    def test_features(self, sd, pack, oracle):
        prompt = sd.adapters.semantic.loaded().prompt(oracle["reference_semantic_tokens"])
        latent = noisy(oracle["reference_feature_latent"], 0)["samples"]
        assert_stage(
            "features", pack("host.unet").features(sd.model, sd.text, latent, prompt), oracle["reference_features"]
        )

    def test_warp(self, node, sd, pack, oracle, monkeypatch):
        features = iter([oracle["content_features"], oracle["reference_features"]])
        monkeypatch.setattr(pack("host.unet"), "features", lambda *_: next(features))
        inputs = {"model": sd.model, "vae": sd.vae, "clip_vision": sd.clip_vision, "adapters": sd.adapters}
        pictures = {name: bhwc(oracle[name]) for name in ("content", "reference")}
        warped, _ = node("DGPST_SemanticWarp", conditioning=sd.text, **pictures, **inputs)
        assert_stage("warp", bchw(warped), oracle["warped"])

    def test_hint(self, node, sd, oracle):
        control = controlled(node, sd, oracle["content"])[0][0][1]["control"]
        assert_stage("hint", control.preprocess_image(control.cond_hint_original), oracle["hint"])

    def test_inversion(self, node, sd, oracle):
        latent = noisy(torch.cat([oracle["content_latent"], oracle["warped_latent"]]), 0)
        text = [[oracle["text"][:, :76], {}]]
        inverted, sigmas = node("DGPST_DDIMInverse", model=sd.model, conditioning=text, latent=latent)
        assert torch.equal(sigmas, sd.table[[*oracle["sampling_timesteps"].tolist(), 0]])
        assert_stage("content inversion", unit(inverted, sigmas[0])[:1], oracle["content_inverted"])
        assert_stage("warped inversion", unit(inverted, sigmas[0])[1:], oracle["warped_inverted"])

    def test_initial_latent(self, node, sd, oracle):
        content, warped = (noisy(oracle[f"{name}_inverted"], sd.table[925]) for name in ("content", "warped"))
        latent = node("DGPST_LatentInit", content=content, reference=warped)
        assert_stage("initial latent", unit(latent, sd.table[925]), oracle["initial_latent"])

    def test_one_step(self, node, sd, styled, oracle):
        sigma = sd.table[925]
        start = noisy(oracle["initial_latent"], sigma)
        end = sample(node, styled, controlled(node, sd, oracle["content"])[0], start, torch.tensor([sigma, 0]))
        assert_stage("one step", (start["samples"] - end["samples"]) * LATENT_SCALE / sigma, oracle["first_noise"])

    def test_sampling(self, node, sd, styled, oracle):
        sigmas = sd.table[[*oracle["sampling_timesteps"].tolist(), 0]]
        positive, _ = controlled(node, sd, oracle["content"])
        end = sample(node, styled, positive, noisy(oracle["initial_latent"], sigmas[0]), sigmas)
        assert_stage("sampling", unit(end, sigmas[-1]), oracle["final_latent"])

    def test_decode(self, node, sd, oracle):
        image = node("VAEDecode", vae=sd.vae, samples=noisy(oracle["final_latent"], 0))
        assert_stage("decode", bchw(image), oracle["image"])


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

    @pytest.mark.parametrize(("side", "tolerance"), [(128, 1e-4), (256, 1e-4), (768, 0.25), (1024, 0.25)])
    def test_the_hint_is_that_of_the_picture_at_the_latents_size(self, node, sd, astronaut, side, tolerance):
        """Enlarging uses ComfyUI's own bicubic, which is a little sharper than ours."""
        import comfy.utils

        control = controlled(node, sd, astronaut)[0][0][1]["control"].copy()
        fitted = comfy.utils.common_upscale(control.cond_hint_original, side, side, control.upscale_algorithm, "center")
        assert relative_error(control.preprocess_image(fitted), haar_hint(resize(astronaut, (side, side)))) < tolerance

    def test_both_prompts_share_one_control_and_the_loaded_one_is_untouched(self, node, sd, astronaut):
        positive, negative = controlled(node, sd, astronaut)
        assert positive[0][1]["control"] is negative[0][1]["control"]
        assert "control" not in sd.text[0][1] and sd.control_net.upscale_algorithm == "nearest-exact"

    def test_an_rgb_controlnet_is_refused(self, node, sd, astronaut, monkeypatch):
        monkeypatch.setattr(sd.control_net.control_model.input_hint_block[0], "in_channels", 3)
        with pytest.raises(ValueError, match="takes 3 hint channels"):
            controlled(node, sd, astronaut)


def test_the_exact_handover_returns_the_picture(node, sd, oracle):
    latent = node("VAEEncode", vae=sd.vae, pixels=bhwc(oracle["content"][..., :64, :64]))
    options = {"model": sd.model, "conditioning": sd.text, "latent": latent, "sampling_steps": 10}
    inverted, sigmas = node("DGPST_DDIMInverse", handover="exact", **options)
    back = sample(node, sd.model, sd.text, inverted, sigmas)
    assert psnr(*(node("VAEDecode", vae=sd.vae, samples=x) for x in (back, latent))) >= 45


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
        with pytest.raises(ValueError, match=r"needs an SD 1\.5"):
            node("DGPST_SemanticWarp", **inputs)


class TestLoader:
    def test_the_memory_manager_holds_and_frees_the_adapters(self, sd):
        import comfy.model_management as memory

        sd.adapters.style.loaded()
        assert sd.adapters.style.patcher in memory.loaded_models()
        memory.unload_all_models()
        assert sd.adapters.style.patcher not in memory.loaded_models()

    @pytest.mark.parametrize("lost", ["controlnet_mid_block.bias", "conv_in.weight", "time_embedding.linear_2.bias"])
    def test_an_incomplete_controlnet_is_refused(self, pack, standins, lost):
        from safetensors.torch import load_file

        weights = load_file(standins / "dgpst/standin/diffusion_pytorch_model.safetensors")
        del weights[lost]
        with pytest.raises(ValueError, match="lacks tensors"):
            pack("host.controlnet").build(weights)

    def test_a_missing_folder_names_where_it_was_sought(self, pack, standins):
        message = pack("loaders").WeightsLoader.validate_inputs("elsewhere")
        assert str(standins / "dgpst") in message and "drive.google.com" in message
