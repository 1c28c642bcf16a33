"""Reads and writes DGPST weights. This is the only module that knows the authors' key names and our own."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ..errors import InputError
from ..files.atomic import replacing
from ..models.sources import DGPST_SOURCE
from ..models.weights import SAFETENSORS, WEIGHT_SUFFIXES, Weights, read_weights
from .adapter import ATTENTION_LAYERS
from .wavelet import HINT_CHANNELS

OWN_NAME = "dgpst.safetensors"
CHECKPOINT_VERSION = 1
"""Of our own file: `Checkpoint`'s fields as prefixes of their keys, and this number in the metadata."""

_VERSION_KEY = "dgpst_format"
_HINT_KEY = "controlnet_cond_embedding.conv_in.weight"
_ADAPTER_PREFIX = "ip_model.adapter_modules."
_RELEASED_NAMES = ("latest_checkpoint.pth", "diffusion_pytorch_model.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """Two state dicts for `Adapter`, and one for a diffusers ControlNet."""

    semantic: Weights
    style: Weights
    controlnet: Weights


def load_checkpoint(folder: Path) -> Checkpoint:
    """Find the adapters and the ControlNet among a folder's files by their keys, whatever their names."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; the DGPST weights are the whole folder from {DGPST_SOURCE}.")
    folder = _holding(folder)
    adapters: dict[Path, Weights] = {}
    controlnets: dict[Path, Weights] = {}
    others: list[str] = []
    # A training run leaves older checkpoints beside the released names, so those names go first and win.
    for path in sorted(folder.iterdir(), key=lambda path: (path.name not in _RELEASED_NAMES, path)):
        if adapters and controlnets and {p.name for p in (*adapters, *controlnets)} == set(_RELEASED_NAMES):
            break
        if not is_weights_file(path):
            continue
        try:
            weights = read_weights(path)
        except InputError as error:
            others.append(str(error))
            continue
        if _is_own(path):
            adapters[path] = controlnets[path] = weights
        elif any(str(key).startswith(_ADAPTER_PREFIX) for key in weights):
            adapters[path] = weights
        elif _HINT_KEY not in weights:
            others.append(f"{path.name} is some other model")
        elif (channels := weights[_HINT_KEY].shape[1]) != HINT_CHANNELS:
            others.append(f"{path.name} is a ControlNet with {channels} hint channels")
        else:
            controlnets[path] = weights
    path = _only(adapters, "the DGPST adapters (latest_checkpoint.pth)", folder, others)
    controlnet = _only(controlnets, "the 9-channel ControlNet (diffusion_pytorch_model.safetensors)", folder, others)
    if path == controlnet:
        return _own(adapters[path], path)
    return Checkpoint(
        semantic=_adapter(adapters[path], "image_proj_model", "ips", path),
        style=_adapter(adapters[path], "image_proj_model2", "ip", path),
        controlnet=controlnets[controlnet],
    )


def is_weights_file(path: Path) -> bool:
    return path.suffix.lower() in WEIGHT_SUFFIXES and not path.name.startswith(".")


def main_file(folder: Path) -> Path:
    """The file that stands for a folder's set of weights."""
    files = filter(is_weights_file, folder.iterdir())
    return min(files, key=lambda path: (path.name not in (_RELEASED_NAMES[0], OWN_NAME), path))


def _holding(folder: Path) -> Path:
    """Unpacking a download often leaves its files a folder deeper."""
    if any(map(is_weights_file, folder.iterdir())):
        return folder
    inner = sorted({path.parent for path in folder.rglob("*") if is_weights_file(path)})
    if len(inner) > 1:
        names = ", ".join(path.relative_to(folder).as_posix() for path in inner[:8])
        raise InputError(f"{folder} holds several folders of weights ({names}); give one of them.")
    return inner[0] if inner else folder


def save_checkpoint(trained: Checkpoint, path: Path, notes: Mapping[str, str]) -> None:
    tensors = {
        f"{network}.{name}": tensor.detach().cpu().contiguous()
        for network, weights in vars(trained).items()
        for name, tensor in weights.items()
    }
    with replacing(path, SafetensorError) as partial:
        save_file(tensors, partial, metadata={"format": "pt", _VERSION_KEY: str(CHECKPOINT_VERSION), **notes})


def check_version(path: Path, found: object, known: int) -> None:
    if str(found) != str(known):
        raise InputError(f"{path} is in format {found}, and this release reads format {known}; update DGPST.")


def _is_own(path: Path) -> bool:
    if path.suffix.lower() not in SAFETENSORS:
        return False
    with safe_open(path, "pt") as file:
        version = (file.metadata() or {}).get(_VERSION_KEY)
    if version is not None:
        check_version(path, version, CHECKPOINT_VERSION)
    return version is not None


def _own(weights: Weights, path: Path) -> Checkpoint:
    prefixes = [f"{field.name}." for field in fields(Checkpoint)]
    expected = (prefix + name for prefix in prefixes[:2] for name in _adapter_names("", ""))
    if missing := [key for key in expected if key not in weights]:
        raise InputError(f"{path} lacks {len(missing)} of the adapters' tensors, such as {missing[0]}; copy it again.")
    semantic, style, controlnet = (
        {key.removeprefix(prefix): tensor for key, tensor in weights.items() if key.startswith(prefix)}
        for prefix in prefixes
    )
    # Copies, so that the whole file does not stay in memory for the adapters' sake.
    semantic, style = ({name: tensor.float().clone() for name, tensor in side.items()} for side in (semantic, style))
    return Checkpoint(semantic, style, controlnet)


def controlnet_names() -> set[str]:
    """Every tensor of an SD 1.5 ControlNet, as diffusers names them."""
    hint = ["conv_in", *(f"blocks.{n}" for n in range(6)), "conv_out"]
    layers = ["conv_in", "time_embedding.linear_1", "time_embedding.linear_2", "controlnet_mid_block"]
    layers += [f"controlnet_cond_embedding.{name}" for name in hint]
    layers += [f"controlnet_down_blocks.{n}" for n in range(12)]
    layers += [f"down_blocks.{n}.downsamplers.0.conv" for n in range(3)]
    layers += [f"down_blocks.{n}.resnets.0.conv_shortcut" for n in (1, 2)]
    unbiased = []
    for block, attentions in {**{f"down_blocks.{n}": 2 * (n < 3) for n in range(4)}, "mid_block": 1}.items():
        for n in range(2):
            layers += [f"{block}.resnets.{n}.{name}" for name in ("norm1", "conv1", "time_emb_proj", "norm2", "conv2")]
        for n in range(attentions):
            outer, inner = f"{block}.attentions.{n}", f"{block}.attentions.{n}.transformer_blocks.0"
            layers += [f"{outer}.{name}" for name in ("norm", "proj_in", "proj_out")]
            layers += [f"{inner}.{name}" for name in ("norm1", "norm2", "norm3", "ff.net.0.proj", "ff.net.2")]
            layers += [f"{inner}.attn{number}.to_out.0" for number in (1, 2)]
            unbiased += [f"{inner}.attn{number}.to_{side}" for number in (1, 2) for side in "qkv"]
    return {f"{name}.weight" for name in layers + unbiased} | {f"{name}.bias" for name in layers}


def unfit_controlnet() -> InputError:
    """For a host that finds the ControlNet's tensors do not fill its network exactly."""
    return InputError(
        "The ControlNet among the DGPST weights lacks tensors or is not for SD 1.5; "
        f"download it again from {DGPST_SOURCE}."
    )


def _only(found: Mapping[Path, Weights], needed: str, folder: Path, others: list[str]) -> Path:
    if not found:
        seen = f" ({'; '.join(others)})" if others else ""
        raise InputError(f"{folder} lacks {needed}{seen}: download it from {DGPST_SOURCE}.")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise InputError(f"{folder} holds {needed} more than once ({names}); give each set of weights its own folder.")
    return next(iter(found))


def _adapter_names(projection: str, suffix: str) -> dict[str, str]:
    """From our name of each tensor to the authors'."""
    names = {f"proj.{n}.{p}": f"ip_model.{projection}.proj.{n}.{p}" for n in (0, 2, 3) for p in ("weight", "bias")}
    return names | {
        f"to_{s}.{n}.weight": f"{_ADAPTER_PREFIX}{n}.to_{s}_{suffix}.weight" for s in "kv" for n in ATTENTION_LAYERS
    }


def _adapter(weights: Weights, projection: str, suffix: str, path: Path) -> Weights:
    names = _adapter_names(projection, suffix)
    if missing := [theirs for theirs in names.values() if theirs not in weights]:
        raise InputError(
            f"{path} lacks {len(missing)} of the adapters' tensors, such as {missing[0]}; "
            f"download it again from {DGPST_SOURCE}."
        )
    return {ours: weights[theirs].float() for ours, theirs in names.items()}
