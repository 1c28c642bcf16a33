"""The narrow stand-ins in the real ComfyUI, and small runs on them. conftest.py shares the fixtures."""

import importlib
import sys
from types import SimpleNamespace

import pytest
import torch

from dgpst.diffusion import ddim
from dgpst.imaging.images import resize

from support import bhwc, narrow, relative_error, seeded

LATENT_SCALE = 0.18215


def load_models(node, checkpoint, clip_vision, weights):
    model, clip, vae = node("CheckpointLoaderSimple", ckpt_name=checkpoint)
    adapters, control_net = node("DGPST_Loader", weights=weights)
    return SimpleNamespace(
        model=model,
        vae=vae,
        text=node("CLIPTextEncode", clip=clip, text="a photo of a portrait"),
        clip_vision=node("CLIPVisionLoader", clip_name=clip_vision),
        adapters=adapters,
        control_net=control_net,
        table=model.get_model_object("model_sampling").sigmas,
    )


def lora():
    """For the narrow stand-ins."""
    layer = "lora_unet_up_blocks_2_attentions_0_transformer_blocks_0_attn2_to_out_0"
    return {f"{layer}.lora_down.weight": seeded(4, 64) - 0.5, f"{layer}.lora_up.weight": seeded(64, 4, seed=1) - 0.5}


@pytest.fixture(scope="session")
def sd(node):
    return load_models(
        node, *(name.partition("/")[2] for name in (narrow.CHECKPOINT, narrow.CLIP_VISION, narrow.WEIGHTS))
    )


@pytest.fixture(scope="session")
def pack(node):
    """A module of the pack, as ComfyUI imported it."""
    name = sys.modules["nodes"].NODE_CLASS_MAPPINGS["DGPST_Loader"].__module__.removesuffix(".loaders")
    return lambda module: importlib.import_module(f"{name}.{module}")


def noisy(z, sigma):
    """A LATENT from diffusers' unit-variance latent at this noise level."""
    return {"samples": z * ddim.scale(float(sigma)) / LATENT_SCALE}


def unit(latent, sigma):
    return latent["samples"] * LATENT_SCALE / ddim.scale(float(sigma))


def sample(node, model, positive, latent, sigmas, negative=None, cfg=1.0, sampler="euler", add_noise=False):
    return node(
        "SamplerCustom",
        model=model,
        add_noise=add_noise,
        noise_seed=0,
        cfg=cfg,
        positive=positive,
        negative=negative or positive,
        sampler=node("KSamplerSelect", sampler_name=sampler),
        sigmas=sigmas,
        latent_image=latent,
    )[0]


def controlled(node, sd, image, **options):
    inputs = {"positive": sd.text, "negative": sd.text, "control_net": sd.control_net, "image": bhwc(image)}
    return node("DGPST_HaarControlNetApply", **inputs, **options)


@pytest.fixture(scope="session")
def step(node, sd):
    """One sampler step on a small fixed latent."""

    def run(model=sd.model, positive=sd.text, batch=1, size=(8, 10), **options):
        latent = {"samples": (seeded(1, 4, *size).expand(batch, -1, -1, -1) - 0.5) * 60}
        return sample(node, model, positive, latent, torch.tensor([3.0, 0.0]), **options)["samples"]

    return run


@pytest.fixture(scope="session")
def style(node, sd, hopper):
    def run(model=sd.model, reference=hopper, **options):
        inputs = {"adapters": sd.adapters, "clip_vision": sd.clip_vision, "reference": bhwc(reference)}
        return node("DGPST_StyleAdapter", model=model, **inputs | options)

    return run


@pytest.fixture(scope="session")
def styled(style):
    return style()


@pytest.fixture(scope="session")
def method(node, sd, astronaut, hopper):
    """The five nodes as the workflows wire them, with three steps. Gives every stage."""
    pair = bhwc(resize(astronaut, (64, 80))), bhwc(resize(hopper, (80, 64)))

    def run(model=sd.model, vae=sd.vae, content=pair[0], reference=pair[1], noise_mask=None, steps=3, **sampling):
        shared = {"clip_vision": sd.clip_vision, "adapters": sd.adapters, "model": model}
        warped, _ = node(
            "DGPST_SemanticWarp", content=content, reference=reference, vae=vae, conditioning=sd.text, **shared
        )
        clean = [node("VAEEncode", vae=vae, pixels=pixels) for pixels in (content, warped)]
        if noise_mask is not None:
            clean[0] = node("SetLatentNoiseMask", samples=clean[0], mask=noise_mask)
        inverse = {"model": model, "conditioning": sd.text, "inversion_steps": 2, "sampling_steps": steps}
        (ours, sigmas, _), (theirs, *_) = (node("DGPST_DDIMInverse", latent=latent, **inverse) for latent in clean)
        start = node("DGPST_LatentInit", content=ours, reference=theirs)
        styled = node("DGPST_StyleAdapter", reference=warped, **shared)
        positive, negative = controlled(node, sd, content.movedim(-1, 1))
        end = sample(node, styled, positive, start, sigmas, negative, **sampling)
        return SimpleNamespace(**locals(), result=end["samples"])

    return run


@pytest.fixture(scope="session")
def plain(method):
    return method()


def same(first, second):
    return relative_error(first, second) < 1e-4


def differs(first, second):
    return relative_error(first, second) > 1e-3
