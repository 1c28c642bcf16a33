"""Builds `Networks` from the files that users download, and refuses the wrong ones before the slow loads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.controlnets.controlnet import ControlNetModel
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion import StableDiffusionPipeline
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import nn
from transformers import AutoModel, CLIPTextConfig, CLIPTextModel, CLIPVisionConfig, CLIPVisionModel

from ..diffusion.adapter import Adapter
from ..diffusion.checkpoint import Checkpoint, load_checkpoint, unfit_controlnet
from ..diffusion.wavelet import HINT_CHANNELS
from ..errors import InputError
from ..models.devices import compute_dtype, stored_dtype, wide_range_dtype
from ..models.hub import cached_folder, pretrained
from ..models.identify import (
    CLIP_REMEDY,
    SD_CONFIG_FILES,
    SD_REMEDY,
    TEXT_PREFIX,
    VIT_H_WIDTH,
    Unet,
    check_sd15_file,
    clip_width,
)
from ..models.installation import command_line
from ..models.sources import SD_REPOSITORY, SD_SOURCE
from ..models.weights import Weights, read_converted, read_weights
from ..settings import Precision
from .attention import install_attention
from .networks import Networks
from .offloading import leave_in_file

# A lone CLIP file comes without its config, and its tensors do not tell the heads or the activation.
_VIT_H = {
    "hidden_size": VIT_H_WIDTH,
    "intermediate_size": 5120,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "patch_size": 14,
    "hidden_act": "gelu",
}


@dataclass(frozen=True)
class Base:
    """The networks that the method does not train."""

    pipeline: Any
    clip_vision: Any

    @classmethod
    def load(
        cls,
        checkpoint: str | Path,
        clip_vision: Path,
        sd_config: Path | None,
        dtype: torch.dtype,
        decoder_dtype: torch.dtype,
        trained: Checkpoint | None = None,
        unet_dtype: torch.dtype | None = None,
        encoders_on_disk: bool = False,
    ) -> "Base":
        """With `trained`, networks that do not fit those weights are refused."""
        adapter = None if trained is None else _adapter(trained.style)
        _check_stable_diffusion(checkpoint, sd_config)
        sd_config = sd_config or (_cached_config() if Path(checkpoint).is_file() else None)
        with _described_by(clip_vision / "config.json", CLIP_REMEDY):
            clip = _clip_vision(clip_vision, adapter, dtype, encoders_on_disk)
        pipeline = _stable_diffusion(checkpoint, sd_config, dtype, unet_dtype or dtype, decoder_dtype, encoders_on_disk)
        _check_unet(pipeline, checkpoint, adapter)
        return cls(pipeline, clip)

    def with_weights(self, trained: Checkpoint) -> Networks:
        """All on the CPU, and the ControlNet in the type that its weights have."""
        pipeline = self.pipeline
        with torch.device("meta"):
            controlnet = blank_controlnet(pipeline.unet)
        try:
            controlnet.load_state_dict(trained.controlnet, assign=True)
        except RuntimeError as error:
            raise unfit_controlnet() from error
        hint_encoder, controlnet.controlnet_cond_embedding = controlnet.controlnet_cond_embedding, nn.Identity()
        install_attention(pipeline.unet)
        install_attention(controlnet)
        alphas = DDIMScheduler.from_config(pipeline.scheduler.config).alphas_cumprod  # pyright: ignore[reportAttributeAccessIssue]
        return Networks(
            unet=pipeline.unet,
            controlnet=controlnet.eval(),
            hint_encoder=hint_encoder,
            vae=pipeline.vae,
            tokenizer=pipeline.tokenizer,
            text_encoder=pipeline.text_encoder,
            clip_vision=self.clip_vision,
            semantic=_adapter(trained.semantic),
            style=_adapter(trained.style),
            sigmas=((1 - alphas) / alphas).sqrt(),
        )


def load_networks(
    checkpoint: str | Path,
    clip_vision: Path,
    weights: Path,
    sd_config: Path | None,
    device: torch.device,
    precision: Precision,
    encoders_on_disk: bool = False,
) -> Networks:
    """On the CPU, in the types that suit `device`."""
    dtype, stored, decoder = (choose(device, precision) for choose in (compute_dtype, stored_dtype, wide_range_dtype))
    trained = load_checkpoint(weights)
    # Always a copy, or the file's pages would stay in memory beside the layers that are laid out anew.
    copies = {name: tensor.to(stored, copy=True) for name, tensor in trained.controlnet.items()}
    trained = replace(trained, controlnet=copies)
    base = Base.load(checkpoint, clip_vision, sd_config, dtype, decoder, trained, stored, encoders_on_disk)
    return base.with_weights(trained)


def blank_controlnet(unet: Any, copy_unet: bool = False) -> Any:
    return ControlNetModel.from_unet(unet, load_weights_from_unet=copy_unet, conditioning_channels=HINT_CHANNELS)


def _adapter(weights: Weights) -> Adapter:
    with torch.device("meta"):
        adapter = Adapter(weights)
    adapter.load_state_dict(weights, assign=True)
    return adapter


@contextmanager
def _described_by(config: Path, remedy: str) -> Iterator[None]:
    """Names a damaged config file, where there is one."""
    try:
        yield
    except Exception as error:  # JSON and the versions of transformers share no narrower class.
        if isinstance(error, InputError | ImportError | MemoryError | RuntimeError) or not config.is_file():
            raise
        raise InputError(f"{config} is damaged ({' '.join(str(error).split())}); {remedy}") from error


def _clip_vision(path: Path, adapter: Adapter | None, dtype: torch.dtype, on_disk: bool) -> Any:
    """CLIP, or for weights of one's own, any vision transformer in a transformers folder."""
    config = json.loads((path / "config.json").read_bytes()) if (path / "config.json").is_file() else _VIT_H
    is_clip = "patch_size" not in config or config.get("model_type", "clip").startswith("clip")
    file = path / "model.safetensors" if path.is_dir() else path
    width = clip_width(file) if is_clip else config["hidden_size"]
    if adapter:
        adapter.check_clip_width(width)
    if not is_clip:
        return pretrained(AutoModel, path, "h94/IP-Adapter").to(dtype)
    config = CLIPVisionConfig.from_dict(config.get("vision_config", config))
    if width != config.hidden_size:
        raise InputError(f"{file} is {width} wide, so give its folder with its config.json; or {CLIP_REMEDY}")
    model, lacking = _clip_half(CLIPVisionModel, config, file, "", "vision_model", dtype, on_disk)
    if lacking:
        raise InputError(f"{file} lacks {lacking} tensors; {CLIP_REMEDY}")
    return model


def _clip_half(
    kind: Any, config: Any, file: Path, prefix: str, half: str, dtype: torch.dtype, on_disk: bool
) -> tuple[Any, int]:
    """The text or the vision model, and how many of its tensors the file lacks. Names come with `half` or without."""
    weights, on_disk = read_weights(file, mapped=True), on_disk and file.suffix == ".safetensors"
    prefix += f"{half}." if any(str(name).startswith(f"{prefix}{half}.") for name in weights) else ""
    if on_disk:
        # Only their names and shapes are checked now.
        weights = {name: torch.zeros((), dtype=dtype).expand(one.shape) for name, one in weights.items()}
    else:
        weights = read_converted(file, prefix, dtype)
    weights = {f"{half}.{name.removeprefix(prefix)}": one for name, one in weights.items() if name.startswith(prefix)}
    options = {"dtype": dtype, "output_loading_info": True, "ignore_mismatched_sizes": True}
    model, report = kind.from_pretrained(None, config=config, state_dict=weights, **options)
    if on_disk:
        leave_in_file(getattr(model, half, model), file, prefix, dtype)
    return model, len(report["missing_keys"]) + len(report["mismatched_keys"])


def _check_stable_diffusion(checkpoint: str | Path, sd_config: Path | None) -> None:
    path = Path(checkpoint)
    if sd_config is not None and not (sd_config / "model_index.json").is_file():
        raise InputError(f"{sd_config} has no model_index.json; it must hold the configs and tokenizer of {SD_SOURCE}.")
    if path.is_dir():
        if not (path / "model_index.json").is_file():
            raise InputError(f"{path} has no model_index.json, so it is not a diffusers folder; {SD_REMEDY}")
        with _described_by(path / "model_index.json", SD_REMEDY):
            kind = str(json.loads((path / "model_index.json").read_bytes())["_class_name"])
        if "XL" in kind or not kind.startswith("StableDiffusion"):
            raise InputError(f"{path} holds a {kind}; {SD_REMEDY}")
    elif path.is_file():
        check_sd15_file(path)
    elif path.suffix in (".safetensors", ".ckpt") or path.is_absolute() or len(path.parts) != 2:
        raise InputError(f"There is no {path}; {SD_REMEDY}")


def _cached_config() -> Path:
    if folder := cached_folder(SD_REPOSITORY, SD_CONFIG_FILES):
        return folder
    raise InputError(
        "A single-file checkpoint lacks SD 1.5's configs and tokenizer; "
        f"run `{command_line('models', '--fetch', 'sd-config')}` once, "
        f"or give --sd-config, a copy of them from {SD_SOURCE}."
    )


def _stable_diffusion(
    checkpoint: str | Path,
    sd_config: Path | None,
    dtype: torch.dtype,
    unet_dtype: torch.dtype,
    decoder_dtype: torch.dtype,
    text_on_disk: bool,
) -> Any:
    options: dict[str, Any] = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    path, incomplete = Path(checkpoint), InputError(f"{checkpoint} lacks some of its tensors; {SD_REMEDY}")

    def part(kind: Any, name: str, prefix: str, dtype: torch.dtype) -> Any:
        if not path.is_file():
            return kind.from_pretrained(str(checkpoint), subfolder=name, dtype=dtype)
        # The pipeline would hold the whole file in memory beside the converted copy.
        tensors = read_converted(path, prefix, dtype)
        return kind.from_single_file(tensors, config=str(sd_config), subfolder=name, dtype=dtype)

    try:
        options["unet"] = part(UNet2DConditionModel, "unet", "model.diffusion_model.", unet_dtype)
        options["vae"] = part(AutoencoderKL, "vae", "first_stage_model.", torch.float32)
        # diffusers is never given the file itself: it reads fewer kinds than ComfyUI does.
        if path.is_file():
            config = CLIPTextConfig.from_pretrained(str(sd_config), subfolder="text_encoder")
            text, lacking = _clip_half(CLIPTextModel, config, path, TEXT_PREFIX, "text_model", dtype, text_on_disk)
            options["text_encoder"] = None if lacking else text
        pipeline: Any = StableDiffusionPipeline.from_pretrained(
            str(sd_config if path.is_file() else checkpoint), dtype=dtype, **options
        )
    except (KeyError, IndexError, NotImplementedError) as error:
        raise incomplete from error
    except (OSError, ValueError) as error:
        if not path.exists():
            problem = f"{checkpoint} is not a file or folder, and could not be fetched by that name"
        else:
            problem = f"{checkpoint} did not load ({str(error).strip().splitlines()[0].rstrip('.')})"
        raise InputError(f"{problem}; {SD_REMEDY}") from error
    networks = pipeline.unet, pipeline.vae
    if None in (*networks, pipeline.text_encoder) or any(one.is_meta for part in networks for one in part.parameters()):
        raise incomplete
    for network in (pipeline.vae.post_quant_conv, pipeline.vae.decoder):
        network.to(decoder_dtype)
    return pipeline


def _check_unet(pipeline: Any, checkpoint: str | Path, adapter: Adapter | None) -> None:
    config, layers = pipeline.unet.config, len(pipeline.unet.attn_processors) // 2
    unet = Unet(config.in_channels, layers, config.cross_attention_dim, pipeline.scheduler.config.prediction_type)
    unet.check_sd15(checkpoint, adapter.width if adapter else unet.prompt_width)
