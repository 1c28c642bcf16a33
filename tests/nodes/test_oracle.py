"""Every stage of the authors' code against the nodes in the real ComfyUI, on the full-size stand-ins."""

import gc

import pytest
import torch

from support import bchw, bhwc, psnr
from support.graph import LATENT_SCALE, controlled, load_models, noisy, sample, unit
from support.oracle import Stages

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def full(node, standins):
    import comfy.model_management
    import folder_paths

    for kind in ("checkpoints", "clip_vision", "dgpst"):
        folder_paths.add_model_folder_path(kind, str(standins / kind))
    models = load_models(node, "standin-sd15.safetensors", "standin-vit-h/model.safetensors", "standin")
    models.plain = models.model
    models.model, _ = node("DGPST_Speed", model=models.plain, vae=models.vae, precision="as_loaded")
    yield models
    # They take several gigabytes.
    vars(models).clear()
    comfy.model_management.unload_all_models()
    gc.collect()


@pytest.fixture(scope="module")
def stages(full, pack, oracle):
    return Stages(
        oracle,
        lambda pixels: pack("host.clip_vision").clip_hidden(full.clip_vision, pixels),
        lambda hidden: full.adapters.semantic.loaded()(hidden),
        lambda hidden: full.adapters.style.loaded()(hidden),
        lambda latent, prompt: pack("host.unet").features(full.model, full.text, noisy(latent, 0)["samples"], prompt),
    )


@pytest.fixture
def guided(node, full, stages, pack, oracle):
    """A sampler's model and conditioning."""
    patch = pack("host.attention").PromptPatch(stages.style_prompt(), stages.style_prompt())
    return lambda model: (patch.applied_to(model), controlled(node, full, oracle["content"])[0])


def test_text(full, oracle):
    oracle.check("text", full.text[0][0])


@pytest.mark.parametrize("picture", ["reference", "warped"])
def test_clip(stages, oracle, picture):
    oracle.check(f"{picture}_clip_hidden", stages.hidden(picture))


def test_projections(full, stages, oracle):
    oracle.check("reference_semantic_tokens", full.adapters.semantic.loaded().tokens(stages.hidden("reference")))
    oracle.check("style_tokens", full.adapters.style.loaded().tokens(stages.hidden("warped")))


def test_encode(node, full, oracle):
    pixels, *_ = node("DGPST_WorkingSize", image=bhwc(oracle["content"]), size=0)
    oracle.check("content_latent", unit(node("VAEEncode", vae=full.vae, pixels=pixels), 0))


@pytest.mark.parametrize("picture", ["content", "reference"])
def test_features(stages, oracle, picture):
    oracle.check(f"{picture}_features", stages.features(picture))


def test_warp(node, sd, stages, pack, oracle, monkeypatch):
    """The node is handed the features that the stage before found."""
    features = iter([stages.features("content"), stages.features("reference")])
    monkeypatch.setattr(pack("host.unet"), "features", lambda *_: next(features))
    inputs = {"model": sd.model.clone(), "vae": sd.vae, "clip_vision": sd.clip_vision, "adapters": sd.adapters}
    pictures = {name: bhwc(oracle[name]) for name in ("content", "reference")}
    oracle.check("warped", bchw(node("DGPST_SemanticWarp", conditioning=sd.text, **pictures, **inputs)[0]))


def test_hint(node, full, oracle):
    control = controlled(node, full, oracle["content"])[0][0][1]["control"]
    oracle.check("hint", control.preprocess_image(control.cond_hint_original))


def test_inversion(node, full, oracle):
    """The diffusers test inverts the warped reference."""
    latent, text = noisy(oracle["content_latent"], 0), [[oracle["text"][:, :76], {}]]
    inverted, sigmas, _ = node("DGPST_DDIMInverse", model=full.model, conditioning=text, latent=latent)
    assert torch.equal(sigmas, full.table[[*oracle["sampling_timesteps"].tolist(), 0]])
    oracle.check("content_inverted", unit(inverted, sigmas[0]))


def test_initial_latent(node, full, oracle):
    content, warped = (noisy(oracle[f"{name}_inverted"], full.table[925]) for name in ("content", "warped"))
    oracle.check("initial_latent", unit(node("DGPST_LatentInit", content=content, reference=warped), full.table[925]))


@pytest.mark.parametrize("model", ["model", "plain"])
def test_one_step(node, full, guided, oracle, model):
    sigma = full.table[925]
    start = noisy(oracle["initial_latent"], sigma)
    end = sample(node, *guided(getattr(full, model)), start, torch.tensor([sigma, 0]))
    oracle.check("first_noise", (start["samples"] - end["samples"]) * LATENT_SCALE / sigma)


def test_sampling(node, full, guided, oracle):
    sigmas = full.table[[*oracle["sampling_timesteps"].tolist(), 0]]
    end = sample(node, *guided(full.model), noisy(oracle["initial_latent"], sigmas[0]), sigmas)
    oracle.check("final_latent", unit(end, sigmas[-1]))


def test_decode(node, full, oracle):
    oracle.check("image", bchw(node("VAEDecode", vae=full.vae, samples=noisy(oracle["final_latent"], 0))))


def test_the_exact_handover_returns_the_picture(node, full, oracle):
    latent = node("VAEEncode", vae=full.vae, pixels=bhwc(oracle["content"][..., :64, :64]))
    options = {"model": full.model, "conditioning": full.text, "latent": latent, "sampling_steps": 10}
    inverted, sigmas, _ = node("DGPST_DDIMInverse", handover="exact", **options)
    back = sample(node, full.model, full.text, inverted, sigmas)
    assert psnr(*(node("VAEDecode", vae=full.vae, samples=x) for x in (back, latent))) >= 45
