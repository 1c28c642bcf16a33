"""Portrait style transfer, region by region. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import InputError
    from .files.picture import Picture
    from .files.reading import read_picture
    from .files.writing import write_picture
    from .instant.engine import InstantEngine
    from .settings import Amounts, Settings
    from .standalone.pipeline import DiffusionEngine

__all__ = [
    "Amounts",
    "DiffusionEngine",
    "InputError",
    "InstantEngine",
    "Picture",
    "Settings",
    "read_picture",
    "write_picture",
]

# ComfyUI has no diffusers, and the nodes import this package.
_MODULES = {
    "Amounts": ".settings",
    "DiffusionEngine": ".standalone.pipeline",
    "InputError": ".errors",
    "InstantEngine": ".instant.engine",
    "Picture": ".files.picture",
    "Settings": ".settings",
    "read_picture": ".files.reading",
    "write_picture": ".files.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
