"""The optional parts of the installation."""

from importlib.metadata import PackageNotFoundError, version

from packaging.requirements import Requirement

from ..errors import InputError
from ..models.installation import pip_line

_DIFFUSION = ("accelerate", "diffusers>=0.41")
EXTRAS = {
    "diffusion": _DIFFUSION,
    "train": (*_DIFFUSION, "lpips", "tensorboard", "timm>=1.0.16", "torchvision"),
    "fetch": ("gdown>=5.2",),
}
"""As in pyproject.toml, which a clone in `custom_nodes` was not installed by. Other packs may have left older ones."""


def require(extra: str, needer: str) -> None:
    if unmet := [line for line in EXTRAS[extra] if not _is_met(Requirement(line))]:
        raise InputError(f"{needer} needs {' and '.join(unmet)}; run `{pip_line('install', *unmet)}`.")


def _is_met(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(version(requirement.name), prereleases=True)
    except PackageNotFoundError:
        return False
