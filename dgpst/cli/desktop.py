"""What ComfyUI's desktop apps record of their installations. They keep their lists of model folders outside them."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def desktop_installations() -> Iterator[tuple[Path, list[Path]]]:
    """Each one's base folder, and the files of extra model paths that it is started with."""
    folder = _app_folder("Comfy Desktop", linux=("XDG_DATA_HOME", ".local/share", "comfyui-desktop-2"))
    for record in _records(folder / "installations.json", "installPath"):
        root = Path(record["installPath"])
        program = root / "ComfyUI" if (root / "ComfyUI").is_dir() else root
        files = [program / "extra_model_paths.yaml"]
        if (own := folder / f"instance-model-paths/{record.get('id')}.yaml").is_file():
            files.append(own)
        elif record.get("useSharedModels", True):
            files.append(folder / "shared_model_paths.yaml")
        # One that it took over from the older app keeps that app's base folder.
        yield Path(record.get("adoptedBaseDir") or program), files

    older = _app_folder("ComfyUI", linux=("XDG_CONFIG_HOME", ".config", "ComfyUI"))
    for record in _records(older / "config.json", "basePath"):
        yield Path(record["basePath"]), [older / "extra_models_config.yaml"]


def _app_folder(name: str, linux: tuple[str, str, str]) -> Path:
    variable, default, name = {
        "win32": ("APPDATA", "AppData/Roaming", name),
        "darwin": ("", "Library/Application Support", name),
    }.get(sys.platform, linux)
    return Path(os.environ.get(variable) or Path.home() / default, name)


def _records(file: Path, folder_key: str) -> list[dict[str, Any]]:
    """Those that name a folder. The file is another program's, so one that makes no sense is passed over."""
    try:
        stored = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return []
    records = (one for one in (stored if isinstance(stored, list) else [stored]) if isinstance(one, dict))
    return [one for one in records if isinstance(one.get(folder_key), str) and one[folder_key]]
