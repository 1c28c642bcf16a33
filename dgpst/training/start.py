"""The weights that training starts from when it is given none."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..diffusion.adapter import ATTENTION_LAYERS
from ..diffusion.checkpoint import Checkpoint
from ..errors import InputError
from ..models.identify import read_or_advise
from ..models.sources import IP_ADAPTER_SOURCE
from ..models.weights import Weights
from ..standalone.loading import Base, blank_controlnet


def first_weights(base: Base, ip_adapter: Path | None, seed: int) -> Checkpoint:
    """As the authors start: the ControlNet and the semantic keys and values from the UNet, the rest from IP-Adapter.

    Without IP-Adapter, the projections are random and the style keys and values are the UNet's too.
    """
    unet: Any = base.pipeline.unet
    clip_width, width, names = (
        base.clip_vision.config.hidden_size,
        unet.config.cross_attention_dim,
        unet.attn_processors,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        projection = nn.Sequential(
            nn.Linear(clip_width, clip_width), nn.GELU(), nn.Linear(clip_width, width), nn.LayerNorm(width)
        )
        controlnet = blank_controlnet(unet, copy_unet=True)
    semantic = projection.state_dict(prefix="proj.")
    for layer in ATTENTION_LAYERS:
        attention = unet.get_submodule(list(names)[layer].removesuffix(".processor"))
        semantic |= {f"to_k.{layer}.weight": attention.to_k.weight, f"to_v.{layer}.weight": attention.to_v.weight}
    style = _ip_adapter(ip_adapter, semantic) if ip_adapter else semantic
    semantic = semantic | {name: tensor for name, tensor in style.items() if name.startswith("proj.")}
    own = ({name: t.detach().to(torch.float32, copy=True) for name, t in side.items()} for side in (semantic, style))
    return Checkpoint(*own, controlnet=controlnet.state_dict())


def _ip_adapter(path: Path, like: Weights) -> Weights:
    remedy = f"the full-face IP-Adapter that fits these networks is needed, for SD 1.5 from {IP_ADAPTER_SOURCE}."
    stored: dict[str, Any] = read_or_advise(path, remedy)
    # The .bin of the same weights nests its two parts.
    for part in ("image_proj", "ip_adapter"):
        stored |= {f"{part}.{name}": tensor for name, tensor in stored.pop(part, {}).items()}
    weights = {}
    for name, tensor in like.items():
        kind, layer, _ = name.split(".")
        theirs = f"image_proj.{name}" if kind == "proj" else f"ip_adapter.{layer}.{kind}_ip.weight"
        if theirs not in stored or stored[theirs].shape != tensor.shape:
            raise InputError(f"{path} has no {theirs} of shape {tuple(tensor.shape)}; {remedy}")
        weights[name] = stored[theirs]
    return weights
