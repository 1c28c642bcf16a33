"""Finds ComfyUI. The scripts run this before anything is installed, so it needs only the standard library."""

import os
from pathlib import Path

from ..errors import InputError


def find_comfyui(named: Path | None = None, *, otherwise: Path | None = None) -> Path | None:
    """The one `named` or in COMFYUI_PATH; else the one around the working folder or this package; else `otherwise`."""
    given = named or os.environ.get("COMFYUI_PATH")
    places = [Path(given)] if given else [Path.cwd(), *Path.cwd().parents, *Path(__file__).parents, otherwise]
    found = next((place.resolve() for place in places if place and (place / "folder_paths.py").is_file()), None)
    if given and not found:
        raise InputError(f"{given} is not a ComfyUI; give the folder with its main.py.")
    return found
