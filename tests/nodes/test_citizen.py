"""The diffusion nodes beside other nodes, under ComfyUI's flags, and miswired. On the narrow stand-ins."""

import asyncio
import copy
import gc
import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import load_file

from dgpst.diffusion import ddim
from dgpst.diffusion.checkpoint import load_checkpoint, save_checkpoint

from support import bhwc, narrow, needs_bf16, no_float64, relative_error, seeded
from support.graph import controlled, differs, lora, same, sample

HALF = 0.05
"""The relative error that half precision may add to one step."""


@pytest.fixture(scope="module")
def haar(node, sd, astronaut):
    return controlled(node, sd, astronaut)[0]


@pytest.fixture
def flags(node):
    from comfy.cli_args import args

    return args


def with_lora(model, strength=1.0):
    import comfy.sd

    return comfy.sd.load_lora_for_models(model, None, lora(), strength, 0)[0]


def speed(node, sd, model=None, **options):
    return node("DGPST_Speed", model=model or sd.model, vae=sd.vae, **options)


class TestComposition:
    @pytest.mark.slow
    def test_each_part_of_a_crowded_graph_acts(self, node, sd, step, style, narrow_standins, astronaut, hopper, tanguy):
        import comfy.controlnet

        weights = load_checkpoint(narrow_standins / narrow.WEIGHTS).controlnet
        key = "controlnet_cond_embedding.conv_in.weight"
        rgb = comfy.controlnet.load_controlnet_state_dict(weights | {key: weights[key][:, :3]})

        def run(without=None, cfg=2.0):
            on = {name: float(name != without) for name in parts}
            model = style(style(with_lora(sd.model, on["lora"]), strength=on["style"]), tanguy, strength=on["second"])
            model = node("FreeU_V2", model=model, b1=1.3, b2=1.4, s1=0.9, s2=0.2) if on["freeu"] else model
            prompts = dict(
                zip(("positive", "negative"), controlled(node, sd, astronaut, strength=on["haar"]), strict=True)
            )
            window = {"start_percent": 0, "end_percent": 1, "strength": on["rgb"]}
            positive, negative = node(
                "ControlNetApplyAdvanced", control_net=rgb, image=bhwc(hopper), **prompts, **window
            )
            return step(model, positive, negative=negative, cfg=cfg)

        parts = ("lora", "style", "second", "freeu", "haar", "rgb")
        whole = run()
        assert [name for name in parts if not differs(run(name), whole)] == []
        assert differs(run(cfg=1.0), whole)
        with pytest.raises(ValueError, match=r"takes 3 hint channels.*Load DGPST Weights"):
            node("DGPST_HaarControlNetApply", positive=sd.text, negative=sd.text, control_net=rgb, image=bhwc(hopper))

    def test_ipadapter_plus_in_either_order(self, node, comfyui, sd, step, style, styled, narrow_standins, tanguy):
        import nodes

        folders = [os.environ.get("IPADAPTER_PLUS_PATH"), *comfyui.glob("custom_nodes/*[aA]dapter_plus")]
        if not any(folders):
            pytest.skip("IPAdapter Plus is not in ComfyUI's custom_nodes: set IPADAPTER_PLUS_PATH")
        assert asyncio.run(nodes.load_custom_node(str(next(filter(None, folders)))))
        ours = load_checkpoint(narrow_standins / narrow.WEIGHTS).semantic
        weights = {
            "image_proj": {key: value for key, value in ours.items() if key.startswith("proj")},
            "ip_adapter": {f"{n}.to_{s}_ip.weight": ours[f"to_{s}.{n}.weight"] for n in range(1, 32, 2) for s in "kv"},
        }

        def theirs(model, weight=1.0):
            inputs = {"ipadapter": weights, "clip_vision": sd.clip_vision, "image": bhwc(tanguy), "weight": weight}
            return node("IPAdapterAdvanced", model=model, **inputs)[0]

        alone = theirs(sd.model)
        both = step(style(alone), cfg=2.0)
        assert same(step(theirs(styled), cfg=2.0), both)
        assert differs(both, step(alone, cfg=2.0)) and differs(both, step(styled, cfg=2.0))
        assert same(step(theirs(styled, 0.0)), step(styled))
        assert relative_error(step(speed(node, sd, style(alone))[0], cfg=2.0), both) < HALF

    def test_a_hires_pass_on_a_plain_ksampler(self, node, sd, plain):
        larger = node("LatentUpscaleBy", samples=plain.end, upscale_method="bicubic", scale_by=1.5)

        def run(model=plain.styled, positive=plain.positive):
            options = {"seed": 0, "steps": 1, "cfg": 1, "sampler_name": "euler", "scheduler": "normal", "denoise": 0.4}
            prompts = {"positive": positive, "negative": positive}
            return node("KSampler", model=model, latent_image=larger, **prompts, **options)["samples"]

        assert differs(run(model=sd.model), run()) and differs(run(positive=sd.text), run())

    def test_a_tile_gets_the_hint_of_its_own_pixels(self, node, sd, step, styled, astronaut):
        """A tiled upscaler copies the control and crops its picture."""
        tile = astronaut[..., 100:164, 200:280]
        [(text, extras)] = controlled(node, sd, astronaut)[0]
        control = extras["control"].copy()
        control.cond_hint_original = tile
        tiled = step(styled, [[text, extras | {"control": control}]])
        assert same(tiled, step(styled, controlled(node, sd, tile)[0])) and differs(tiled, step(styled))

    @pytest.mark.parametrize("where", ["before the inversion", "before the sampler"])
    def test_outside_a_noise_mask_the_content_stays(self, node, method, plain, where):
        left = (torch.arange(80) < 40).float().expand(1, 64, 80)
        if where == "before the inversion":
            result = method(noise_mask=left).result
        else:
            start = node("SetLatentNoiseMask", samples=plain.start, mask=left)
            result = sample(node, plain.styled, plain.positive, start, plain.sigmas)["samples"]
        content = plain.clean[0]["samples"]
        assert (
            relative_error(result[..., 5:], content[..., 5:]) < 0.1 < relative_error(result[..., :5], content[..., :5])
        )

    @pytest.mark.parametrize("size", [(11, 32), (13, 9)])
    def test_odd_latents_under_deep_shrink_keep_the_mask_in_place(self, node, sd, step, style, pack, monkeypatch, size):
        methods = {"downscale_method": "bicubic", "upscale_method": "bicubic", "downscale_after_skip": True}
        window = {"start_percent": 0, "end_percent": 1, "block_number": 3, "downscale_factor": 2}
        shrunk = node("PatchModelAddDownscale", model=sd.model, **methods, **window)
        top, terms = (torch.arange(99) < 50).float()[:, None].expand(1, 99, 77), []

        term = pack("host.attention").PromptPatch._term

        def recorded(self, layer, query, options):
            result = term(self, layer, query, options)
            terms.append(result[0].abs().sum(1).view(options["activations_shape"][-2:]))
            return result

        monkeypatch.setattr(pack("host.attention").PromptPatch, "_term", recorded)
        assert differs(step(style(shrunk, attention_mask=top), size=size), step(shrunk, size=size))
        tall = [one for one in terms if len(one) >= 3]
        assert len({one.shape for one in tall}) > 1 and all(one[0].all() and not one[-1].any() for one in tall)

    def test_each_content_of_a_batch_equals_its_solo_run(self, method, plain):
        both = method(content=torch.cat([plain.content.flip(2), plain.content])).result
        assert relative_error(both[1:], plain.result) < 1e-3 < relative_error(both[:1], plain.result)


class TestSpeed:
    def test_as_loaded_gives_the_same_numbers(self, node, sd, method, plain):
        assert relative_error(method(*speed(node, sd, precision="as_loaded")).result, plain.result) < 1e-3

    @needs_bf16
    def test_bf16_follows_a_lora_and_leaves_the_users_model_as_it_was(self, node, sd, step, styled, haar, pack):
        import comfy.model_management as memory

        before, quick = step(styled, haar), speed(node, sd, styled)[0]
        first = step(quick, haar)
        assert 1e-4 < relative_error(first, before) < HALF
        expected = step(with_lora(styled, 20), haar)
        assert relative_error(step(with_lora(quick, 20), haar), expected) < relative_error(first, expected) / 3
        assert torch.equal(step(quick, haar), first) and pack("host.cpu")._copies
        memory.unload_all_models()
        assert not pack("host.cpu")._copies
        assert torch.equal(step(styled, haar), before) and not torch.is_autocast_enabled("cpu")

    def test_a_cpu_without_bf16_and_a_user_who_forces_fp32_get_fp32(self, node, sd, pack, flags, monkeypatch):
        for owner, name, value in ((pack("host.pace"), "has_bf16", lambda _: False), (flags, "force_fp32", 1)):
            with monkeypatch.context() as patch:
                patch.setattr(owner, name, value)
                assert not pack("host.pace").Pace.of(speed(node, sd)[0]).bf16

    def test_the_vae_takes_its_pixels_by_comfyuis_keyword_and_encodes_them_once(self, node, sd, plain):
        vae, encodes = speed(node, sd)[1], []
        with sd.vae.first_stage_model.encoder.register_forward_pre_hook(lambda *_: encodes.append(1)):
            assert torch.equal(vae.encode(pixel_samples=plain.content), vae.encode(plain.content))
        assert len(encodes) == 1 and torch.equal(vae.encode(plain.content), plain.clean[0]["samples"])

    @pytest.mark.slow
    def test_fast_makes_fewer_calls_and_a_new_reference_redoes_nothing_of_the_content(self, node, sd, method, plain):
        model, vae = speed(node, sd, preset="fast")
        passes, encodes = [], []
        with (
            sd.model.model.diffusion_model.register_forward_pre_hook(lambda *_: passes.append(1)),
            sd.vae.first_stage_model.encoder.register_forward_pre_hook(lambda *_: encodes.append(1)),
        ):
            method(model, vae, steps=30)
            assert (len(passes), len(encodes)) == (2 + ddim.FAST_CALLS, 3)
            passes.clear(), encodes.clear()
            method(model, vae, reference=plain.reference.flip(1))
            assert (len(passes), len(encodes)) == (1 + 2, 2)
            passes.clear()
            node("DGPST_DDIMInverse", model=model, conditioning=sd.text, latent=plain.clean[0])
            assert len(passes) == 8


class TestFlags:
    @pytest.mark.slow
    def test_low_vram_with_a_lora(self, node, sd, method, step, styled, haar, monkeypatch):
        """A CPU never runs short, so the manager is made to load only a little, as --lowvram would."""
        import comfy.model_management as memory

        def run():
            whole = method(*speed(node, sd, with_lora(sd.model), precision="as_loaded")).result
            return whole, step(speed(node, sd, with_lora(styled, 20))[0], haar)

        expected, load = run(), memory.LoadedModel.model_load
        memory.unload_all_models()
        monkeypatch.setattr(memory.LoadedModel, "model_load", lambda self, _, **options: load(self, 1e6, **options))
        found = run()
        assert sd.model.model.model_lowvram and relative_error(found[0], expected[0]) < 1e-3
        assert relative_error(found[1], expected[1]) < HALF < relative_error(found[1], step(styled, haar))
        memory.unload_all_models()

    def test_fp16_intermediates(self, method, plain, flags, monkeypatch):
        monkeypatch.setattr(flags, "fp16_intermediates", True)
        run = method(content=plain.content.half(), reference=plain.reference.half())
        assert run.start["samples"].dtype == run.warped.dtype == torch.float16
        assert relative_error(run.result.float(), plain.result) < HALF

    @pytest.mark.parametrize(
        ("stored", "computed"), [(torch.float16,) * 2, (torch.bfloat16,) * 2, (torch.float8_e4m3fn, None)]
    )
    @pytest.mark.slow
    def test_other_weight_types(self, node, sd, step, style, haar, narrow_standins, stored, computed):
        """Against an fp32 model with the same rounded weights, so that only the arithmetic differs."""
        import comfy.sd

        file = narrow_standins / narrow.CHECKPOINT
        model = comfy.sd.load_diffusion_model(str(file), {"dtype": stored})
        if computed:
            model.set_model_compute_dtype(computed)
        rounded = {name: tensor.to(stored).float() for name, tensor in load_file(file).items()}
        expected = step(style(comfy.sd.load_diffusion_model_state_dict(rounded, {"dtype": torch.float32})), haar)
        assert relative_error(step(style(model), haar), expected) < (HALF if computed else 1e-4)
        quick = speed(node, sd, model)[0]
        assert relative_error(step(style(quick), haar), expected) < HALF < relative_error(step(quick, haar), expected)

    def test_nothing_needs_float64_and_no_input_changes(self, sd, method, plain):
        pictures = {"content": plain.content.flip(1), "reference": plain.reference.flip(2)}
        before = copy.deepcopy([pictures, sd.text])
        with no_float64():
            run = method(**pictures)
        torch.testing.assert_close([pictures, sd.text], before, rtol=0, atol=0)
        again = method(**pictures)
        for name in ("warped", "clean", "ours", "theirs", "start"):
            torch.testing.assert_close(getattr(run, name), getattr(again, name), rtol=0, atol=0)

    @pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
    @pytest.mark.slow
    def test_flat_pictures_stay_finite(self, node, sd, method, value):
        flat = torch.full((1, 64, 64, 3), value)
        assert method(*speed(node, sd), flat, 1 - flat).result.isfinite().all()

    def test_v_prediction_round_trips(self, node, sd, plain):
        model = node("ModelSamplingDiscrete", model=sd.model, sampling="v_prediction", zsnr=False)
        options = {"conditioning": sd.text, "handover": "exact", "sampling_steps": 5}
        noisy, sigmas, _ = node("DGPST_DDIMInverse", model=model, latent=plain.clean[0], **options)
        assert relative_error(sample(node, model, sd.text, noisy, sigmas)["samples"], plain.clean[0]["samples"]) < 0.01


class TestLongRuns:
    @pytest.mark.parametrize("cancel_at", [1, 3, 6])
    def test_a_cancelled_run_leaves_no_trace(self, node, sd, step, method, monkeypatch, cancel_at):
        """Cancel is pressed in the warp, in an inversion, or in sampling."""
        import comfy.model_management as memory
        import comfy.utils

        def hook(*_, **__):
            updates.append(1)
            memory.interrupt_current_processing(len(updates) == cancel_at)
            memory.throw_exception_if_processing_interrupted()

        before, updates = step(), []
        with monkeypatch.context() as patch, pytest.raises(memory.InterruptProcessingException):
            patch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", hook)
            method(*speed(node, sd))
        assert torch.equal(step(), before)

    def test_inversion_shows_each_step_with_a_preview(self, node, sd, plain, flags, monkeypatch):
        import comfy.utils
        from comfy.cli_args import LatentPreviewMethod

        seen = []
        monkeypatch.setattr(flags, "preview_method", LatentPreviewMethod.Latent2RGB)
        monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", lambda *update, **_: seen.append(update))
        node("DGPST_DDIMInverse", model=sd.model, conditioning=sd.text, latent=plain.clean[0], inversion_steps=3)
        assert [(done, total, preview[1].size) for done, total, preview in seen] == [(n, 2, (10, 8)) for n in (1, 2)]

    @pytest.mark.slow
    def test_twenty_new_references_hold_memory_flat(self, node, sd, method):
        def held():
            gc.collect()
            tensors = (item for item in gc.get_objects() if type(item) is torch.Tensor and not item.is_mkldnn)
            return sum(tensor.numel() for tensor in tensors), psutil.Process().memory_info().rss

        quick, readings = speed(node, sd, preset="fast"), []
        for seed in range(20):
            method(*quick, reference=seeded(1, 64, 64, 3, seed=seed), steps=2)
            readings += [held()] if seed in (7, 19) else []
        (values, resident), (later_values, later_resident) = readings
        assert later_values <= values and later_resident < resident + 200e6


class TestMistakes:
    def test_a_sampler_that_adds_noise_or_starts_elsewhere(self, node, plain):
        given = node, plain.styled, plain.positive, plain.start
        with pytest.raises(ValueError, match=r"add noise again.*SamplerCustom with add_noise off"):
            options = {"seed": 0, "steps": 2, "cfg": 8, "sampler_name": "euler", "scheduler": "normal"}
            prompts = {"positive": plain.positive, "negative": plain.negative}
            node("KSampler", model=plain.styled, latent_image=plain.start, **prompts, **options)
        with pytest.raises(ValueError, match="euler_ancestral sampler adds noise"):
            sample(*given, plain.sigmas, sampler="euler_ancestral")
        with pytest.raises(ValueError, match=r"sampler starts at 14\.60"):
            sample(*given, torch.tensor([14.6, 0.0]))
        assert differs(sample(*given, plain.sigmas, sampler="heun")["samples"], plain.result)

    def test_batches_that_do_not_fit_the_latents(self, node, sd, step, style, styled, astronaut):
        two, _ = controlled(node, sd, torch.cat([astronaut, astronaut.flip(3)]))
        with pytest.raises(ValueError, match="2 ControlNet pictures for 1 latents"):
            step(styled, two, cfg=2.0)
        with pytest.raises(ValueError, match="2 attention masks for 1 latents"):
            step(style(attention_mask=seeded(2, 8, 8)))

    def test_latents_that_do_not_go_together(self, node, sd, plain):
        other, _, _ = node("DGPST_DDIMInverse", **plain.inverse | {"sampling_steps": 5}, latent=plain.clean[1])
        with pytest.raises(ValueError, match="same sampling_steps"):
            node("DGPST_LatentInit", content=plain.ours, reference=other)
        with pytest.raises(ValueError, match="noise from another DDIM Inverse"):
            node("DGPST_DDIMInverse", **plain.inverse, latent=plain.ours)
        for side, other in (("content", "reference"), ("reference", "content")):
            with pytest.raises(ValueError, match=f"the {side} latent is a clean picture"):
                node("DGPST_LatentInit", **{side: plain.clean[0], other: plain.ours})

    def test_a_window_that_ends_before_it_starts(self, node, sd, style, astronaut):
        for attempt in (style, partial(controlled, node, sd, astronaut)):
            with pytest.raises(ValueError, match=r"start_percent 0\.8 is above end_percent 0\.2"):
                attempt(start_percent=0.8, end_percent=0.2)

    def test_every_number_is_held_to_its_widgets_range(self, node):
        import nodes

        kinds = {name: kind for name, kind in nodes.NODE_CLASS_MAPPINGS.items() if name.startswith("DGPST_")}
        numbers = [
            (name, w) for name, kind in kinds.items() for w in kind.SCHEMA.inputs if w.io_type in ("INT", "FLOAT")
        ]
        assert len(numbers) > 25
        for name, widget in numbers:
            for value in (widget.min - 1, widget.max + 1, float("nan")):
                with pytest.raises(ValueError, match=f"The {widget.id} is .*from {widget.min:g} to {widget.max:g}"):
                    node(name, **{widget.id: value})

    def test_style_and_haar_hint_act_on_neither_the_inversion_nor_the_warp(self, node, sd, plain):
        wrong = {"model": plain.styled, "conditioning": plain.positive}
        noisy, _, _ = node("DGPST_DDIMInverse", **plain.inverse | wrong, latent=plain.clean[0])
        pictures = {"content": plain.content, "reference": plain.reference, "vae": sd.vae}
        warped, _ = node("DGPST_SemanticWarp", **pictures, **plain.shared | wrong)
        assert torch.equal(noisy["samples"], plain.ours["samples"]) and torch.equal(warped, plain.warped)
        assert torch.equal(
            sample(node, plain.styled, plain.positive, plain.start, plain.sigmas)["samples"], plain.result
        )

    @pytest.mark.parametrize(("kind", "words"), [("SDXL", "SDXL"), ("Flux", "Flux"), ("SD15", "inpainting")])
    def test_other_architectures(self, node, sd, style, plain, kind, words):
        import comfy.model_detection
        import comfy.model_patcher
        import comfy.supported_models

        config = sd.model.model.model_config.unet_config | {"in_channels": 9} if kind == "SD15" else {"in_channels": 4}
        family = getattr(comfy.supported_models, kind)
        base = family(family.unet_config | config | {"disable_unet_model_creation": True}).get_model({})
        model = comfy.model_patcher.ModelPatcher(base, *[torch.device("cpu")] * 2)
        pictures = {"content": plain.content, "reference": plain.reference, "vae": sd.vae, "conditioning": sd.text}
        for attempt in (
            lambda: style(model),
            lambda: node("DGPST_DDIMInverse", **plain.inverse | {"model": model}, latent=plain.clean[0]),
            lambda: node("DGPST_SemanticWarp", **pictures, **plain.shared | {"model": model}),
        ):
            with pytest.raises(ValueError, match=f"{words}.*SD 1.5 checkpoint"):
                attempt()

    def test_a_nan_names_its_stage(self, sd, step, styled, method):
        def spoil(module, inputs, output):
            return output * torch.nan

        unet, encoder = sd.model.model.diffusion_model, sd.vae.first_stage_model.encoder
        with encoder.register_forward_hook(spoil), pytest.raises(ValueError, match="VAE's encoder gave NaN"):
            method(content=seeded(1, 64, 64, 3))
        with unet.register_forward_hook(spoil):
            with pytest.raises(ValueError, match="Inversion gave NaN"):
                method()
            with pytest.raises(ValueError, match="UNet gave NaN"):
                step(styled)

    def test_the_loader_takes_a_training_runs_folder(
        self, node, sd, step, style, styled, narrow_standins, haar, astronaut
    ):
        import folder_paths

        folder = Path(folder_paths.models_dir, "dgpst/run")
        save_checkpoint(load_checkpoint(narrow_standins / narrow.WEIGHTS), folder / "dgpst.safetensors", {})
        (folder / "resume.state").touch()
        adapters, control_net = node("DGPST_Loader", weights="run")
        own = controlled(node, SimpleNamespace(text=sd.text, control_net=control_net), astronaut)[0]
        assert torch.equal(step(style(adapters=adapters), own), step(styled, haar))
        (folder / "dgpst.safetensors").unlink()

    def test_renamed_weights_under_an_extra_path_load_and_broken_ones_are_named(self, node, narrow_standins, tmp_path):
        import folder_paths
        from utils.extra_config import load_extra_path_config

        import nodes

        folder = tmp_path / "elsewhere/people/first try"
        folder.mkdir(parents=True)
        (tmp_path / "paths.yaml").write_text("mine:\n  dgpst: elsewhere\n")
        (folder / "b.sft").symlink_to(narrow_standins / narrow.WEIGHTS / "diffusion_pytorch_model.safetensors")
        (folder / "a.pt").symlink_to(narrow_standins / narrow.WEIGHTS / "latest_checkpoint.pth")
        load_extra_path_config(str(tmp_path / "paths.yaml"))
        listed = nodes.NODE_CLASS_MAPPINGS["DGPST_Loader"].INPUT_TYPES()["required"]["weights"][1]["options"]
        assert "people/first try/a.pt" in listed and node("DGPST_Loader", weights="people/first try")
        for content, words in ((b"PK\3\4", "cut short"), (b"\x80\2cos\ngetcwd\n)R.", "holds code")):
            (folder / "a.pt").unlink()
            (folder / "a.pt").write_bytes(content)
            with pytest.raises(ValueError, match=f"{words}.*drive.google.com"):
                node("DGPST_Loader", weights="people/first try")
        folder_paths.folder_names_and_paths["dgpst"][0].remove(str(Path(tmp_path, "elsewhere")))
