"""Every stage of the authors' code against ours on diffusers, on the full-size stand-ins."""

import pytest
import torch

from dgpst import DiffusionEngine
from dgpst.diffusion import ddim
from dgpst.diffusion.warp import Side, warp
from dgpst.diffusion.wavelet import haar_hint

from support.oracle import Oracle, Stages

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def oracle(device):
    return Oracle(device)


@pytest.fixture(scope="module")
def networks(standins, sd_config, device):
    files = ("checkpoints/standin-sd15.safetensors", "clip_vision/standin-vit-h", "dgpst/standin")
    return DiffusionEngine.load(
        *(standins / name for name in files), sd_config, precision="fp32", device=device
    ).networks


@pytest.fixture(scope="module")
def stages(networks, oracle):
    def features(latent, prompt):
        return networks.features(latent, oracle["text"], prompt)

    return Stages(oracle, networks.clip_hidden, networks.semantic, networks.style, features)


@pytest.fixture(scope="module")
def schedule(networks):
    return ddim.Schedule.build(networks.sigmas, 10, 30, "authors")


def test_text(networks, oracle):
    oracle.check("text", networks.text("a photo of a portrait"))


@pytest.mark.parametrize("picture", ["reference", "warped"])
def test_clip(stages, oracle, picture):
    oracle.check(f"{picture}_clip_hidden", stages.hidden(picture))


def test_projections(networks, stages, oracle):
    oracle.check("reference_semantic_tokens", networks.semantic.tokens(stages.hidden("reference")))
    oracle.check("style_tokens", networks.style.tokens(stages.hidden("warped")))


def test_encode(networks, oracle):
    oracle.check("content_latent", networks.encode(oracle["content"]))


@pytest.mark.parametrize("picture", ["content", "reference"])
def test_features(stages, oracle, picture):
    oracle.check(f"{picture}_features", stages.features(picture))


def test_warp(stages, oracle):
    oracle.check(
        "warped", warp(*(Side(oracle[name], stages.features(name)) for name in ("content", "reference"))).image
    )


def test_inversion(networks, schedule, oracle):
    """The nodes' test inverts the content."""
    x = ddim.invert(networks.denoiser(oracle["text"][:, :76]), oracle["warped_latent"], schedule)
    oracle.check("warped_inverted", x / ddim.scale(schedule.down[0]))


def test_one_step(networks, stages, oracle):
    guidance = oracle["text"], stages.style_prompt(), networks.embed_hint(haar_hint(oracle["content"])), 0.9
    oracle.check("first_noise", networks.noise(oracle["initial_latent"], torch.tensor(925), *guidance))


def test_sampling(networks, stages, schedule, oracle):
    denoise = networks.denoiser(oracle["text"], stages.style_prompt(), haar_hint(oracle["content"]), 0.9)
    x = ddim.sample(denoise, oracle["initial_latent"] * ddim.scale(schedule.down[0]), schedule.down)
    oracle.check("final_latent", x / ddim.scale(schedule.down[-1]))


def test_decode(networks, oracle):
    oracle.check("image", networks.decode(oracle["final_latent"]))
