"""Portrait style transfer, region by region. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .delivery.cube import write_cube
    from .delivery.shoot import style_folder
    from .delivery.video import style_video
    from .errors import InputError
    from .files.picture import Picture
    from .files.reading import read_picture
    from .files.writing import write_picture
    from .instant.engine import InstantEngine
    from .instant.look import Look
    from .settings import Amounts, Settings
    from .standalone.pipeline import DiffusionEngine

__all__ = [
    "Amounts",
    "DiffusionEngine",
    "InputError",
    "InstantEngine",
    "Look",
    "Picture",
    "Settings",
    "read_picture",
    "style_folder",
    "style_video",
    "write_cube",
    "write_picture",
]

# ComfyUI has no diffusers, and the nodes import this package.
_MODULES = {
    "Amounts": ".settings",
    "DiffusionEngine": ".standalone.pipeline",
    "InputError": ".errors",
    "InstantEngine": ".instant.engine",
    "Look": ".instant.look",
    "Picture": ".files.picture",
    "Settings": ".settings",
    "read_picture": ".files.reading",
    "style_folder": ".delivery.shoot",
    "style_video": ".delivery.video",
    "write_cube": ".delivery.cube",
    "write_picture": ".files.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
