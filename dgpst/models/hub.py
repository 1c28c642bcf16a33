"""Loads a network in the files of transformers, by name or from a folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError, note

MODEL_FILES = ("config.json", "model.safetensors")
PATIENCE = 10
"""Seconds to wait for the hub's first answer."""
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def cached_folder(repository: str, files: Sequence[str]) -> Path | None:
    """The hub's copy of a repository on this machine, if it has all these files. The first is at its top."""
    from huggingface_hub import try_to_load_from_cache

    try:
        first, *others = (try_to_load_from_cache(repository, file) for file in files)
    except ValueError:  # It is no repository's name.
        return None
    return Path(first).parent if isinstance(first, str) and all(isinstance(path, str) for path in others) else None


def fetch(repository: str, files: Sequence[str], again: bool = False) -> Path:
    """The hub's copy of a repository, with these files downloaded. The first is at its top."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    note(f"Downloading {repository} from huggingface.co.")
    # One short try, because a download would go on retrying a silent server for minutes.
    get_hf_file_metadata(hf_hub_url(repository, files[0]), timeout=PATIENCE)
    first, *_ = [hf_hub_download(repository, file, force_download=again) for file in files]
    return Path(first).parent


def pretrained(kind: Any, source: str | Path, usual_name: str) -> Any:
    """Of this class of transformers."""

    def read(folder: Path) -> Any:
        network, report = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
        return None if report["missing_keys"] else network

    return sound_copy(read, kind.__name__, source, usual_name)


def sound_copy(read: Callable[[Path], Any], kind: str, source: str | Path, usual_name: str) -> Any:
    """A sound copy on disk is used without asking the hub. A damaged download is fetched again."""
    remedy = f"a folder with config.json and model.safetensors from huggingface.co/{usual_name}"
    own = Path(source).exists()
    folder = Path(source) if own else cached_folder(str(source), MODEL_FILES)
    if folder and (network := _whole(read, folder)):
        return network
    if not own:
        state = f"The downloaded copy of {source} is damaged" if folder else f"{source} is not on this machine"
        try:
            folder = fetch(str(source), MODEL_FILES, again=folder is not None)
        except Exception as error:  # The hub and its HTTP clients share no narrower class.
            reason = " ".join(str(error).split())[:150] or type(error).__name__
            raise InputError(
                f"{state}, and could not be fetched ({reason}); connect to the internet once, or give {remedy}."
            ) from error
        if network := _whole(read, folder):
            return network
    raise InputError(f"{source} is damaged, or not a whole {kind}; give {remedy}.")


def _whole(read: Callable[[Path], Any], folder: Path) -> Any:
    """None unless the files fill the whole network with finite weights."""
    try:
        network = read(folder)
    except (ImportError, MemoryError):
        raise
    except Exception:  # safetensors, JSON and transformers share no narrower class.
        return None
    return network if network and all(weight.sum().isfinite() for weight in network.parameters()) else None
