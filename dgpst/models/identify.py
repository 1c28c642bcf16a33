"""Tells whether a model is the SD 1.5 or the CLIP that the method needs."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .sources import CLIP_SOURCE, SD_SOURCE
from .weights import Weights, read_weights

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
PROMPT_LAYERS, PROMPT_WIDTH = 16, 768
"""How many of SD 1.5's layers attend to the prompt, and the width of its tokens."""
TEXT_PREFIX = "cond_stage_model.transformer."
"""Of the text encoder in a single file. `text_model.` follows it in most files, but not in all."""
_PROMPT_KEY = re.compile(r"model\.diffusion_model\..*\.attn2\.to_k\.weight")
_SINGLE_FILE_KEYS = {
    "UNet": "model.diffusion_model.input_blocks.0.0.weight",
    "VAE": "first_stage_model.decoder.conv_in.weight",
    "SD 1.5 text encoder": f"{TEXT_PREFIX}final_layer_norm.weight",
}


@dataclass(frozen=True)
class Unet:
    """What a file, diffusers or ComfyUI says of a model's denoising network."""

    input_channels: int
    prompt_layers: int
    prompt_width: int | None
    prediction: str = "epsilon"

    def check_sd15(self, subject: object, prompt_width: int | None = PROMPT_WIDTH) -> None:
        """Weights of one's own may have been trained for another `prompt_width`."""
        if (self.prompt_layers, self.prompt_width) != (PROMPT_LAYERS, prompt_width):
            problem = "is another kind of model"
        elif self.input_channels != 4:
            problem = f"is an inpainting or editing model with {self.input_channels} input channels"
        elif self.prediction != "epsilon":
            problem = f"is a {self.prediction.replace('_', '-')} model"
        else:
            return
        raise InputError(f"{subject} {problem}; {SD_REMEDY}")


def read_or_advise(path: Path, remedy: str) -> Weights:
    if not path.is_file():
        raise InputError(f"There is no {path}; {remedy}")
    try:
        return read_weights(path, mapped=True)
    except InputError as error:
        raise InputError(f"{error}; {remedy}") from error


def _without_text_model(weights: Weights) -> Weights:
    """A single file's tensors, with the text encoder's under the shorter of their two spellings."""
    return {str(name).replace(f"{TEXT_PREFIX}text_model.", TEXT_PREFIX): tensor for name, tensor in weights.items()}


def check_sd15_file(path: Path) -> None:
    weights = _without_text_model(read_or_advise(path, SD_REMEDY))
    if missing := [name for name, key in _SINGLE_FILE_KEYS.items() if key not in weights]:
        raise InputError(f"{path} has no {' and no '.join(missing)}; {SD_REMEDY}")
    widths = [tensor.shape[1] for key, tensor in weights.items() if _PROMPT_KEY.fullmatch(key)]
    prediction = "v_prediction" if "v_pred" in weights else "epsilon"
    Unet(weights[_SINGLE_FILE_KEYS["UNet"]].shape[1], len(widths), max(widths, default=None), prediction).check_sd15(
        path
    )


def clip_width(path: Path) -> int:
    weights, key = read_or_advise(path, CLIP_REMEDY), "embeddings.class_embedding"
    # transformers 5 saves a lone vision tower without the prefix.
    embedding = weights.get(f"vision_model.{key}", weights.get(key))
    if embedding is None:
        raise InputError(f"{path} is not a CLIP vision model; {CLIP_REMEDY}")
    return len(embedding)
