"""Narrow stand-ins: the keys and layers of the real files at about a tenth of their width, for tests of wiring."""

import json
import re
import runpy
import shutil

import torch
from safetensors.torch import save_file

from support.locations import ORACLE

CHECKPOINT, CLIP_VISION, WEIGHTS = (
    "checkpoints/narrow.safetensors",
    "clip_vision/narrow/model.safetensors",
    "dgpst/narrow",
)
TEXT = {"num_hidden_layers": 1, "intermediate_size": 96}
VISION = {"num_hidden_layers": 3, "hidden_size": 128, "intermediate_size": 512, "projection_dim": 1024}


def _narrowed(name, shape):
    """None for a layer that is left out."""
    layer = re.search(r"encoder\.layers\.(\d+)", name)
    text = name.startswith("cond_stage_model")
    if layer and int(layer[1]) >= (TEXT if text else VISION)["num_hidden_layers"]:
        return None
    if text:
        return [TEXT["intermediate_size"] if side == 3072 else side for side in shape]
    if name.startswith("first_stage_model"):
        return [32 if side >= 128 else side for side in shape]
    return [side // 10 if side % 320 == 0 else side for side in shape]


def _amend(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_models(root):
    """Laid out like ComfyUI's models folder."""
    standin = runpy.run_path(str(ORACLE / "standin_weights.py"))["standin"]
    files = {
        "sd15": CHECKPOINT,
        "clip_vision": CLIP_VISION,
        "controlnet": f"{WEIGHTS}/diffusion_pytorch_model.safetensors",
        "adapters": f"{WEIGHTS}/latest_checkpoint.pth",
    }
    for model, shapes in json.loads((ORACLE / "shapes.json").read_text()).items():
        path, kept = root / files[model], ((name, _narrowed(name, shape)) for name, shape in shapes.items())
        tensors = {name: standin(name, shape) for name, shape in kept if shape is not None}
        path.parent.mkdir(parents=True, exist_ok=True)
        (torch.save if path.suffix == ".pth" else save_file)(tensors, path)
    _amend(shutil.copyfile(ORACLE / "clip-vision-config.json", (root / CLIP_VISION).with_name("config.json")), **VISION)
    return root


def write_config(sd_config, folder):
    """What diffusers needs beside the checkpoint."""
    shutil.copytree(sd_config, folder, symlinks=True)
    _amend(folder / "unet/config.json", block_out_channels=[32, 64, 128, 128])
    _amend(folder / "vae/config.json", block_out_channels=[32] * 4)
    _amend(folder / "text_encoder/config.json", **TEXT)
    return folder
