"""Loads a transformers network by name or from a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def cached_folder(repository: str, files: Sequence[str]) -> Path | None:
    """The hub's copy of a repository on this machine, if it has all these files. The first is at its top."""
    from huggingface_hub import try_to_load_from_cache

    first, *others = (try_to_load_from_cache(repository, file) for file in files)
    return Path(first).parent if isinstance(first, str) and all(isinstance(path, str) for path in others) else None


def fetch(repository: str, files: Sequence[str]) -> Path:
    """The hub's copy of a repository, with these files downloaded. The first is at its top."""
    from huggingface_hub import hf_hub_download

    first, *_ = [hf_hub_download(repository, file) for file in files]
    return Path(first).parent


def pretrained(kind: Any, source: str | Path, usual_name: str) -> Any:
    """A copy on disk is used without asking the hub, and must fill the whole network."""

    def load(offline: bool) -> tuple[Any, dict[str, Any]]:
        return kind.from_pretrained(source, use_safetensors=True, local_files_only=offline, output_loading_info=True)

    remedy = f"a folder with config.json and model.safetensors from huggingface.co/{usual_name}"
    try:
        try:
            network, report = load(offline=True)
        except OSError:
            network, report = load(offline=False)
    except Exception as error:  # The hub, safetensors and transformers share no narrower class.
        raise InputError(
            f"{source} could not be read or fetched; connect to the internet once, or give {remedy}."
        ) from error
    if report["missing_keys"]:
        raise InputError(f"{source} is not a whole {kind.__name__}; give {remedy}.")
    return network
