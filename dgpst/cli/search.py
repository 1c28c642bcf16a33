"""The folders in which the user's ComfyUI looks for models. None of its code is run: Desktop keeps that elsewhere."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import InputError
from ..models.installation import PACK, is_comfyui, surroundings
from .desktop import desktop_installations


@dataclass(frozen=True)
class ExtraPath:
    kind: str
    folder: Path
    is_default: bool


@dataclass(frozen=True)
class ModelFolders:
    models: Path
    """Where downloads go."""
    extra: tuple[ExtraPath, ...] = ()

    def roots(self, kind: str) -> list[Path]:
        """In ComfyUI's order."""
        found = [self.models / kind]
        for path in (path for path in self.extra if path.kind == kind):
            found.insert(0 if path.is_default else len(found), path.folder)
        return list(dict.fromkeys(found))


def comfyui_folders(named: Path | None = None) -> ModelFolders | None:
    """`named` is ComfyUI's own folder or a base folder. None if there is no ComfyUI to be found."""
    variable = os.environ.get("COMFYUI_PATH")
    usual = Path(variable) if variable else None
    if (given := named or usual) and not _is_base(given):
        raise InputError(f"{given} is not a ComfyUI; give the folder that holds its custom_nodes and models.")
    desktops = list(desktop_installations())
    near = list(filter(_is_base, surroundings()))
    holder = next(filter(_holds_the_pack, [*near, *(base for base, _ in desktops)]), None)
    program = next(filter(is_comfyui, filter(None, [named, usual, holder, *near])), None)
    # Under --base-directory, COMFYUI_PATH can tell only where the program is.
    if not named and holder and not is_comfyui(holder):
        named = program if program and _lends_nodes(holder, program) else holder
    base = named or usual or holder or next(iter(near), None)
    if base is None:
        return None
    base = base.resolve()
    files = [folder.resolve() / "extra_model_paths.yaml" for folder in (program, base) if folder]
    # An installation that the newer app took over is still on the older one's books.
    files += next((listed for folder, listed in desktops if folder.resolve() == base), [])
    return ModelFolders(base / "models", tuple(extra_paths(filter(Path.is_file, dict.fromkeys(files)))))


def extra_paths(files: Iterable[Path]) -> Iterator[ExtraPath]:
    """Read as ComfyUI reads `extra_model_paths.yaml`."""
    for file in files:
        try:
            for section in filter(None, (yaml.safe_load(file.read_bytes()) or {}).values()):
                section = {**section}
                base = file.absolute().parent / Path(os.path.expandvars(section.pop("base_path", ""))).expanduser()
                is_default = bool(section.pop("is_default", False))
                for kind, lines in section.items():
                    for line in filter(None, lines.split("\n")):
                        yield ExtraPath(kind, Path(os.path.normpath(base / line)), is_default)
        except (yaml.YAMLError, AttributeError, TypeError, RuntimeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(
                f"{file} is not a list of model folders ({reason}); lay it out as extra_model_paths.yaml.example is."
            ) from error


def _lends_nodes(folder: Path, program: Path) -> bool:
    """Whether its `custom_nodes` is only one of that ComfyUI's extra paths, which does not make it a base."""
    listed = extra_paths(filter(Path.is_file, [program / "extra_model_paths.yaml"]))
    nodes = (folder / "custom_nodes").resolve()
    return any(path.kind == "custom_nodes" and path.folder.resolve() == nodes for path in listed)


def _is_base(folder: Path) -> bool:
    return is_comfyui(folder) or os.path.isdir(folder / "custom_nodes")  # noqa: PTH112 (as in is_comfyui)


def _holds_the_pack(base: Path) -> bool:
    """As a folder, or as a link to it."""
    return PACK is not None and PACK.resolve() in map(Path.resolve, base.glob("custom_nodes/*"))
