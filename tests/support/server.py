"""The real ComfyUI server with the pack in `custom_nodes`, and the real frontend in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support import seeded
from support.locations import ROOT

FOLDER = "ComfyUI-DGPST"
# The workflows name the real files; the stand-ins take those names.
MODEL_FILES = {
    "checkpoints/v1-5-pruned-emaonly.safetensors": "checkpoints/standin-sd15.safetensors",
    "clip_vision/CLIP-ViT-H-14-laion2B-s32B-b79K.safetensors": "clip_vision/standin-vit-h/model.safetensors",
    "dgpst/CelebA_default": "dgpst/standin",
}
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def find_chromium():
    return os.environ.get("CHROMIUM_PATH") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)


def link_models(base, standins):
    for name, source in MODEL_FILES.items():
        (base / "models" / name).parent.mkdir(parents=True)
        (base / "models" / name).symlink_to(standins / source)


def install(base, standins):
    """Lay out a ComfyUI base folder as a user would."""
    import torch
    from safetensors.torch import save_file
    from spandrel.architectures.Compact import Compact

    skipped = shutil.ignore_patterns(".*", "__pycache__", "tests", "tools", "*.egg-info")
    shutil.copytree(ROOT, base / "custom_nodes" / FOLDER, ignore=skipped)
    link_models(base, standins)
    torch.manual_seed(0)
    made = {
        "loras/your_sd15_lora.safetensors": lora(),
        "upscale_models/RealESRGAN_x4plus.safetensors": Compact(num_feat=8, num_conv=1, upscale=4).state_dict(),
    }
    for name, tensors in made.items():
        (base / "models" / name).parent.mkdir()
        save_file(tensors, base / "models" / name)


def lora():
    layer = "lora_unet_up_blocks_1_attentions_0_transformer_blocks_0_attn2_to_q"
    return {
        f"{layer}.lora_down.weight": seeded(4, 1280) - 0.5,
        f"{layer}.lora_up.weight": seeded(1280, 4, seed=1) - 0.5,
    }


@contextmanager
def browsing(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 2000, "height": 1150}, base_url=address)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.request.post("/api/settings", data={"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False})
        page.goto("/")
        page.wait_for_function("window.app?.vueAppReady && window.app.graph", timeout=120_000)
        yield page
        browser.close()
