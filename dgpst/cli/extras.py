"""The optional parts of the installation."""

from importlib.util import find_spec

from ..errors import InputError

_MODULES = {
    "diffusion": ("diffusers", "accelerate"),
    "train": ("diffusers", "accelerate", "lpips", "tensorboard", "timm"),
    "fetch": ("gdown",),
}


def require(extra: str, needer: str) -> None:
    if missing := [name for name in _MODULES[extra] if not find_spec(name)]:
        raise InputError(f"{needer} needs {missing[0]}; run pip install '.[{extra}]' in the project's folder.")
