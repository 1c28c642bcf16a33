"""Portrait style transfer, region by region. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import InputError
    from .files import read_picture, write_picture
    from .instant import InstantEngine
    from .settings import Amounts, Settings
    from .standalone.pipeline import DiffusionEngine

__all__ = ["Amounts", "DiffusionEngine", "InputError", "InstantEngine", "Settings", "read_picture", "write_picture"]

# ComfyUI has neither diffusers nor libvips, and the nodes import this package.
_MODULES = {
    "Amounts": ".settings",
    "DiffusionEngine": ".standalone.pipeline",
    "InputError": ".errors",
    "InstantEngine": ".instant",
    "Settings": ".settings",
    "read_picture": ".files",
    "write_picture": ".files",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
