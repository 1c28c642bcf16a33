"""What happens when ComfyUI or PyTorch no longer has a name that the pack uses."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from ...dgpst.errors import InputError
from ...dgpst.models.installation import PACKAGE, pip_line

_COMFYUI = ("comfy", "comfy_api", "folder_paths", "latent_preview", "nodes", "server")
_OURS = ("pyvips", "pillow_heif", "pywt")


class HostChangedError(RuntimeError):
    """The message names what is gone, and the remedy."""


@contextmanager
def required() -> Iterator[None]:
    """Around a node's work, or as its decorator."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if isinstance(error, ImportError) and error.name in _OURS:
            install = pip_line("install", "-r", PACKAGE.with_name("requirements.txt"))
            raise InputError(f"This node needs {error.name}; run `{install}`, and restart ComfyUI.") from error
        if not _is_drift(error):
            raise
        raise HostChangedError(
            f"This step needs something that this version of ComfyUI has moved or removed ({error}). "
            "Update DGPST; until then, its other nodes still work."
        ) from error


@contextmanager
def optional(cost: str) -> Iterator[None]:
    """Around work that the picture does not depend on. `cost` tells the user what they go without."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if not _is_drift(error):
            raise
        warn(cost, str(error))


@cache
def warn(cost: str, cause: str) -> None:
    logging.warning("DGPST: %s, because ComfyUI or PyTorch has changed (%s). Update DGPST.", cost, cause)


def _is_drift(error: ImportError | AttributeError) -> bool:
    """One of our own lines asked a host for the name. Other packs' faults and our own stay as they are."""
    if isinstance(error, ImportError):
        module, hosts = error.name or "", (*_COMFYUI, "torch")
    else:
        module, hosts = _module_of(error.obj), _COMFYUI
    asker = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    return module.partition(".")[0] in hosts and asker.is_relative_to(Path(__file__).parents[1])


def _module_of(owner: object) -> str:
    if isinstance(owner, ModuleType):
        return owner.__name__
    return (owner if isinstance(owner, type) else type(owner)).__module__
