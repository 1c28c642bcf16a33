"""Tells by a file's tensors whether it is the SD 1.5 or the CLIP that the method needs."""

from pathlib import Path

from ..diffusion.adapter import CLIP_SOURCE
from ..diffusion.checkpoint import SD_SOURCE, Weights, read_weights
from ..errors import InputError

SD_REPOSITORY = SD_SOURCE.removeprefix("huggingface.co/")
SD_REMEDY = f"an SD 1.5 checkpoint is needed, such as the one at {SD_SOURCE}."
CLIP_REMEDY = f"CLIP ViT-H/14 is needed, from {CLIP_SOURCE}."
SD_CONFIG_FILES = [
    "model_index.json",
    "scheduler/scheduler_config.json",
    *(f"{network}/config.json" for network in ("text_encoder", "unet", "vae")),
    *(f"tokenizer/{name}" for name in ("merges.txt", "special_tokens_map.json", "tokenizer_config.json", "vocab.json")),
]
"""What diffusers needs beside a single-file checkpoint."""
VIT_H_WIDTH = 1280
_SINGLE_FILE_KEYS = {
    "UNet": "model.diffusion_model.input_blocks.0.0.weight",
    "VAE": "first_stage_model.decoder.conv_in.weight",
    "SD 1.5 text encoder": "cond_stage_model.transformer.text_model.final_layer_norm.weight",
}


def read_or_advise(path: Path, remedy: str) -> Weights:
    if not path.is_file():
        raise InputError(f"There is no {path}; {remedy}")
    try:
        return read_weights(path)
    except InputError as error:
        raise InputError(f"{error}; {remedy}") from error


def check_sd15_file(path: Path) -> None:
    weights = read_or_advise(path, SD_REMEDY)
    if missing := [part for part, key in _SINGLE_FILE_KEYS.items() if key not in weights]:
        raise InputError(f"{path} has no {' and no '.join(missing)}; {SD_REMEDY}")
    if (channels := weights[_SINGLE_FILE_KEYS["UNet"]].shape[1]) != 4:
        raise InputError(f"{path} is an inpainting or editing model with {channels} input channels; {SD_REMEDY}")
    if "v_pred" in weights:
        raise InputError(f"{path} is a v-prediction model; {SD_REMEDY}")


def clip_width(path: Path) -> int:
    weights, key = read_or_advise(path, CLIP_REMEDY), "embeddings.class_embedding"
    # transformers 5 saves a lone vision tower without the prefix.
    embedding = weights.get(f"vision_model.{key}", weights.get(key))
    if embedding is None:
        raise InputError(f"{path} is not a CLIP vision model; {CLIP_REMEDY}")
    return len(embedding)
