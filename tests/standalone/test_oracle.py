"""Every stage of the authors' code, and the whole, against ours on diffusers. Stand-in weights."""

import pytest
import torch
from support import assert_stage, psnr

from dgpst import DiffusionEngine, Settings
from dgpst.diffusion import ddim
from dgpst.diffusion.wavelet import haar_hint
from dgpst.errors import InputError
from dgpst.settings import Amounts

FEW_STEPS = Settings(size=64, inversion_steps=2, sampling_steps=3)


@pytest.fixture(scope="module")
def diffusion(standins, sd_config):
    files = ("checkpoints/standin-sd15.safetensors", "clip_vision/standin-vit-h", "dgpst/standin")
    return DiffusionEngine.load(*(standins / name for name in files), sd_config, precision="fp32", device="cpu")


@pytest.fixture(scope="module")
def networks(diffusion):
    return diffusion.networks


@pytest.fixture(scope="module")
def schedule(networks):
    return ddim.Schedule.build(networks.sigmas, 10, 30, "authors")


def test_text(networks, oracle):
    assert_stage("text", networks.text("a photo of a portrait"), oracle["text"])


def test_clip(networks, oracle):
    assert_stage("CLIP", networks.clip_hidden(oracle["reference_clip_pixels"]), oracle["reference_clip_hidden"])


def test_projections(networks, oracle):
    semantic = networks.semantic.tokens(oracle["reference_clip_hidden"])
    assert_stage("semantic projection", semantic, oracle["reference_semantic_tokens"])
    assert_stage("style projection", networks.style.tokens(oracle["warped_clip_hidden"]), oracle["style_tokens"])


def test_encode(networks, oracle):
    assert_stage("encode", networks.encode(oracle["content"]), oracle["content_latent"])


def test_features(networks, oracle):
    prompt = networks.semantic.prompt(oracle["reference_semantic_tokens"])
    features = networks.features(oracle["reference_feature_latent"], oracle["text"], prompt)
    assert_stage("features", features, oracle["reference_features"])


def test_inversion(networks, schedule, oracle):
    latents = torch.cat([oracle["content_latent"], oracle["warped_latent"]])
    z = ddim.invert(networks.denoiser(oracle["text"][:, :76]), latents, schedule) / ddim.scale(schedule.down[0])
    assert_stage("content inversion", z[:1], oracle["content_inverted"])
    assert_stage("warped inversion", z[1:], oracle["warped_inverted"])


def test_one_step(networks, oracle):
    style = networks.style.prompt(oracle["style_tokens"])
    hint = networks.embed_hint(oracle["hint"])
    noise = networks.noise(oracle["initial_latent"], torch.tensor(925), oracle["text"], style, hint, 0.9)
    assert_stage("one step", noise, oracle["first_noise"])


def test_sampling(networks, schedule, oracle):
    style = networks.style.prompt(oracle["style_tokens"])
    denoise = networks.denoiser(oracle["text"], style, haar_hint(oracle["content"]), 0.9)
    x = ddim.sample(denoise, oracle["initial_latent"] * ddim.scale(schedule.down[0]), schedule.down)
    assert_stage("sampling", x / ddim.scale(schedule.down[-1]), oracle["final_latent"])


def test_decode(networks, oracle):
    assert_stage("decode", networks.decode(oracle["final_latent"]), oracle["image"])


def test_end_to_end(diffusion, oracle):
    steps = []
    image = diffusion.generate(
        oracle["content"],
        oracle["reference"],
        Settings(size=0, framing="centre_crop"),
        progress=lambda *s: steps.append(s),
    )
    assert psnr(image, oracle["image"]) >= 38
    assert steps == [(done, len(steps)) for done in range(1, len(steps) + 1)]


def test_transfer_keeps_size_alpha_and_all_outside_the_mask(diffusion, astronaut, hopper):
    content = torch.cat([astronaut[..., :301, :203], torch.linspace(0, 1, 203).expand(1, 1, 301, 203)], dim=1)
    mask = torch.zeros(1, 1, 301, 203)
    mask[..., :150, :] = 1
    result = diffusion.transfer(content, hopper, settings=FEW_STEPS, content_mask=mask)
    assert torch.equal(result[:, 3], content[:, 3])
    assert torch.equal(result[..., 150:, :], content[..., 150:, :])
    assert (result - content)[..., :150, :].abs().mean() > 0.02
    assert torch.equal(diffusion.transfer(content, hopper, Amounts(strength=0), settings=FEW_STEPS), content)


def test_batch_items_equal_their_solo_runs(diffusion, astronaut, hopper):
    references = torch.cat([hopper, hopper.flip(1)])
    both = diffusion.generate(astronaut, references, FEW_STEPS)
    assert torch.equal(both[1:], diffusion.generate(astronaut, references[1:], FEW_STEPS))
    assert not torch.equal(both[:1], both[1:])
    with pytest.raises(InputError, match="3 for content, 2 for reference"):
        diffusion.generate(astronaut.expand(3, -1, -1, -1), references, FEW_STEPS)


def test_the_whole_framing_shows_clip_the_ends_of_a_wide_picture(diffusion, astronaut):
    wide = astronaut[..., :128, :]
    changed = wide.clone()
    changed[..., :100] = 0
    for framing, sees_it in (("whole", True), ("centre_crop", False)):
        first, second = (diffusion.networks.picture_hidden(x, framing) for x in (wide, changed))
        assert torch.equal(first, second) != sees_it
