"""The stand-in models in the real ComfyUI, and small runs on them. conftest.py shares the fixtures."""

import importlib
import sys
from types import SimpleNamespace

import pytest
import torch

from dgpst.diffusion import ddim
from support import bhwc, relative_error, seeded

LATENT_SCALE = 0.18215


@pytest.fixture(scope="module")
def sd(node):
    model, clip, vae = node("CheckpointLoaderSimple", ckpt_name="standin-sd15.safetensors")
    adapters, control_net = node("DGPST_Loader", weights="standin")
    return SimpleNamespace(
        model=model,
        vae=vae,
        text=node("CLIPTextEncode", clip=clip, text="a photo of a portrait"),
        clip_vision=node("CLIPVisionLoader", clip_name="standin-vit-h/model.safetensors"),
        adapters=adapters,
        control_net=control_net,
        table=model.get_model_object("model_sampling").sigmas,
    )


@pytest.fixture(scope="module")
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


@pytest.fixture(scope="module")
def step(node, sd):
    """One sampler step on a small fixed latent."""

    def run(model=sd.model, positive=sd.text, batch=1, size=(8, 10), **options):
        latent = {"samples": (seeded(1, 4, *size).expand(batch, -1, -1, -1) - 0.5) * 60}
        return sample(node, model, positive, latent, torch.tensor([3.0, 0.0]), **options)["samples"]

    return run


@pytest.fixture(scope="module")
def style(node, sd, hopper):
    def run(model=sd.model, reference=hopper, **options):
        inputs = {"adapters": sd.adapters, "clip_vision": sd.clip_vision, "reference": bhwc(reference)}
        return node("DGPST_StyleAdapter", model=model, **inputs | options)

    return run


@pytest.fixture(scope="module")
def styled(style):
    return style()


def same(first, second):
    return relative_error(first, second) < 1e-4


def differs(first, second):
    return relative_error(first, second) > 1e-3
