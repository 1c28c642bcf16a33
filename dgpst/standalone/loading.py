"""Builds `Networks` from the files that users download, and refuses the wrong ones before the slow loads."""

import json
from pathlib import Path
from typing import Any

import torch
from diffusers.models.controlnets.controlnet import ControlNetModel
from diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion import StableDiffusionPipeline
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from transformers import CLIPVisionConfig, CLIPVisionModel

from ..adapter import CLIP_SOURCE, Adapter
from ..checkpoint import SD_SOURCE, Weights, load_checkpoint, read_weights, unfit_controlnet
from ..devices import compute_dtype
from ..errors import InputError
from ..settings import Precision
from ..wavelet import HINT_CHANNELS
from .attention import use_blocked_self_attention
from .host import Networks

# A lone CLIP file comes without its config, and its tensors do not tell the heads or the activation.
_VIT_H = {
    "hidden_size": 1280,
    "intermediate_size": 5120,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "patch_size": 14,
    "hidden_act": "gelu",
}
_SINGLE_FILE_KEYS = {
    "UNet": "model.diffusion_model.input_blocks.0.0.weight",
    "VAE": "first_stage_model.decoder.conv_in.weight",
    "SD 1.5 text encoder": "cond_stage_model.transformer.text_model.final_layer_norm.weight",
}


def load_networks(
    checkpoint: str | Path,
    clip_vision: Path,
    weights: Path,
    sd_config: Path | None,
    device: torch.device,
    precision: Precision,
) -> Networks:
    dtype = compute_dtype(device, precision)
    trained = load_checkpoint(weights)
    semantic, style = _adapter(trained.semantic), _adapter(trained.style)
    _check_stable_diffusion(checkpoint, sd_config)
    clip = _clip_vision(clip_vision, style, dtype)
    # The VAE and the text encoder stay in fp32: they are cheap, and the VAE in bf16 costs 5 dB.
    # Reading as fp16 halves the peak memory and, unlike bf16, loses nothing that matters to those two.
    pipeline = _stable_diffusion(checkpoint, sd_config, dtype if dtype == torch.float32 else torch.float16)
    _check_unet(pipeline, checkpoint, style)
    alphas = DDIMScheduler.from_config(pipeline.scheduler.config).alphas_cumprod  # pyright: ignore[reportAttributeAccessIssue]
    layout: dict[str, Any] = {"device": device, "memory_format": torch.channels_last}
    networks = Networks(
        unet=pipeline.unet.to(dtype=dtype, **layout),
        controlnet=_controlnet(pipeline.unet, trained.controlnet).to(**layout),
        vae=pipeline.vae.float().to(**layout),
        tokenizer=pipeline.tokenizer,
        text_encoder=pipeline.text_encoder.float().to(device),
        clip_vision=clip.to(device),
        semantic=semantic.to(device),
        style=style.to(device),
        sigmas=((1 - alphas) / alphas).sqrt(),
    )
    if device.type == "cpu" and dtype == torch.bfloat16:
        use_blocked_self_attention(networks.unet)
        use_blocked_self_attention(networks.controlnet)
    return networks


def _adapter(weights: Weights) -> Adapter:
    with torch.device("meta"):
        adapter = Adapter(weights)
    adapter.load_state_dict(weights, assign=True)
    return adapter


def _controlnet(unet: Any, weights: Weights) -> Any:
    with torch.device("meta"):
        controlnet = ControlNetModel.from_unet(unet, load_weights_from_unet=False, conditioning_channels=HINT_CHANNELS)
    try:
        controlnet.load_state_dict({key: value.to(unet.dtype) for key, value in weights.items()}, assign=True)
    except RuntimeError as error:
        raise unfit_controlnet() from error
    return controlnet.eval()


def _clip_vision(path: Path, adapter: Adapter, dtype: torch.dtype) -> Any:
    remedy = f"CLIP ViT-H/14 is needed, from {CLIP_SOURCE}."
    file = path / "model.safetensors" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no {file}; {remedy}")
    try:
        weights = read_weights(file)
    except InputError as error:
        raise InputError(f"{error}; {remedy}") from error
    weights = {key: value for key, value in weights.items() if key.startswith("vision_model.")}
    if "vision_model.embeddings.class_embedding" not in weights:
        raise InputError(f"{file} is not a CLIP vision model; {remedy}")
    adapter.check_clip_width(len(weights["vision_model.embeddings.class_embedding"]))
    has_config = (path / "config.json").is_file()
    config = CLIPVisionConfig.from_pretrained(path) if has_config else CLIPVisionConfig.from_dict(_VIT_H)
    loaded: Any = CLIPVisionModel.from_pretrained(
        None, config=config, state_dict=weights, dtype=dtype, output_loading_info=True
    )
    model, report = loaded
    if report["missing_keys"]:
        raise InputError(f"{file} lacks {len(report['missing_keys'])} tensors; {remedy}")
    return model


def _check_stable_diffusion(checkpoint: str | Path, sd_config: Path | None) -> None:
    remedy = f"an SD 1.5 checkpoint is needed, such as the one at {SD_SOURCE}."
    path = Path(checkpoint)
    if sd_config is not None and not (sd_config / "model_index.json").is_file():
        raise InputError(f"{sd_config} has no model_index.json; it must hold the configs and tokenizer of {SD_SOURCE}.")
    if path.is_dir():
        if not (path / "model_index.json").is_file():
            raise InputError(f"{path} has no model_index.json, so it is not a diffusers folder; {remedy}")
        kind = json.loads((path / "model_index.json").read_text())["_class_name"]
        if "XL" in kind or not kind.startswith("StableDiffusion"):
            raise InputError(f"{path} holds a {kind}; {remedy}")
    elif path.is_file():
        try:
            weights = read_weights(path)
        except InputError as error:
            raise InputError(f"{error}; {remedy}") from error
        if missing := [part for part, key in _SINGLE_FILE_KEYS.items() if key not in weights]:
            raise InputError(f"{path} has no {' and no '.join(missing)}; {remedy}")
        if (channels := weights[_SINGLE_FILE_KEYS["UNet"]].shape[1]) != 4:
            raise InputError(f"{path} is an inpainting or editing model with {channels} input channels; {remedy}")
        if "v_pred" in weights:
            raise InputError(f"{path} is a v-prediction model; {remedy}")
    elif path.suffix in (".safetensors", ".ckpt") or path.is_absolute() or len(path.parts) != 2:
        raise InputError(f"There is no {path}; {remedy}")


def _stable_diffusion(checkpoint: str | Path, sd_config: Path | None, dtype: torch.dtype) -> Any:
    options: dict[str, Any] = {
        "torch_dtype": dtype,
        "safety_checker": None,
        "feature_extractor": None,
        "requires_safety_checker": False,
    }
    is_file = Path(checkpoint).is_file()
    try:
        if is_file:
            config = str(sd_config) if sd_config else SD_SOURCE.removeprefix("huggingface.co/")
            return StableDiffusionPipeline.from_single_file(str(checkpoint), config=config, **options)
        return StableDiffusionPipeline.from_pretrained(str(checkpoint), **options)
    except (OSError, ValueError) as error:
        if not Path(checkpoint).exists():
            problem = f"{checkpoint} is not a file or folder, and could not be fetched by that name"
        else:
            problem = f"{checkpoint} did not load ({str(error).strip().splitlines()[0].rstrip('.')})"
        needed = "--sd-config, a copy of the configs and tokenizer" if is_file and not sd_config else "an SD 1.5 model"
        raise InputError(f"{problem}; give {needed} from {SD_SOURCE}.") from error


def _check_unet(pipeline: Any, checkpoint: str | Path, adapter: Adapter) -> None:
    config = pipeline.unet.config
    found = config.in_channels, config.cross_attention_dim, pipeline.scheduler.config.prediction_type
    if found != (4, adapter.width, "epsilon"):
        raise InputError(
            f"{checkpoint} has {found[0]} input channels, {found[1]}-wide prompts and {found[2]} prediction; "
            f"a plain SD 1.5 model is needed, such as the one at {SD_SOURCE}."
        )
