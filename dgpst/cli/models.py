"""`dgpst models`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from ..errors import InputError
from ..models.installation import find_comfyui
from .catalogue import MODELS
from .extras import require

OPTIONAL = {"dgpst-stronger": "an alternative to dgpst", "sd-config": "only for the command, with a single-file SD 1.5"}


def _folders(given: Namespace) -> tuple[Path, Callable[[str], list[Path]]]:
    """Where downloads go, and for each kind of model the folders to search."""
    comfyui = None if given.models_dir else find_comfyui(given.comfyui)
    if comfyui is None:
        models = (given.models_dir or Path("models")).absolute()
        return models, lambda kind: [models / kind]
    sys.path.insert(0, str(comfyui))
    folder_paths = import_module("folder_paths")
    if (extra := comfyui / "extra_model_paths.yaml").is_file():
        import_module("utils.extra_config").load_extra_path_config(str(extra))
    models = Path(folder_paths.models_dir)

    def roots(kind: str) -> list[Path]:
        found = [models / kind]
        with suppress(KeyError):
            found += map(Path, folder_paths.get_folder_paths(kind))
        return list(dict.fromkeys(found))

    return models, roots


def models(given: Namespace) -> int:
    folder, roots = _folders(given)
    wanted = [] if given.fetch is None else given.fetch or [name for name in MODELS if name != "dgpst-stronger"]
    if unknown := [name for name in wanted if name not in MODELS]:
        raise InputError(f"'{unknown[0]}' is not a model of this project; choose from {', '.join(MODELS)}.")
    missing, failed = [], False
    for name, model in MODELS.items():
        path, refusals = model.find(roots(model.kind))
        if path is None and name in wanted:
            try:
                if model.source.startswith("drive."):
                    require("fetch", "Google Drive")
                path = model.fetch(folder)
            except InputError as error:
                print(f"dgpst: {error}", file=sys.stderr)
                failed = True
        if path:
            print(f"found    {name:15} {path}")
            continue
        note = f"; {OPTIONAL[name]}" if name in OPTIONAL else ""
        print(f"missing  {name:15} from {model.source}{note}")
        for line in (f"searched {' and '.join(map(str, roots(model.kind)))}", *refusals[:3]):
            print(f"{'':25}{line}")
        missing += [] if name in OPTIONAL else [name]
    if missing and given.fetch is None:
        print("`dgpst models --fetch` downloads what is missing. The dgpst weights rest on non-commercial data.")
    return int(failed)
