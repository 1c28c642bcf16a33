"""Portrait style transfer, region by region. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import InputError
    from .files.pictures import read_picture, write_picture
    from .instant.engine import InstantEngine
    from .settings import Amounts, Settings
    from .standalone.pipeline import DiffusionEngine

__all__ = ["Amounts", "DiffusionEngine", "InputError", "InstantEngine", "Settings", "read_picture", "write_picture"]

# ComfyUI has neither diffusers nor libvips, and the nodes import this package.
_MODULES = {
    "Amounts": ".settings",
    "DiffusionEngine": ".standalone.pipeline",
    "InputError": ".errors",
    "InstantEngine": ".instant.engine",
    "Settings": ".settings",
    "read_picture": ".files.pictures",
    "write_picture": ".files.pictures",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
