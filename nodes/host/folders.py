"""Where the pack's files are in a ComfyUI installation."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

import folder_paths

from ...dgpst.errors import InputError
from ...dgpst.files.folders import LOOK_SUFFIX, is_picture

# Not "examples": ComfyUI would serve a folder of that name as the pack's workflows.
EXAMPLES = Path(__file__).parents[2] / "pictures"
SHOOT, SHOOT_PICTURES = "dgpst_shoot", ("dgpst_astronaut.png", "dgpst_grace_hopper.jpg")
WEIGHTS_FOLDER, DINOV2_FOLDER, SAM2_FOLDER, PARSERS_FOLDER = "dgpst", "dinov2", "sam2", "face_parsing"


def register_model_folders() -> None:
    for kind in (WEIGHTS_FOLDER, DINOV2_FOLDER, SAM2_FOLDER, PARSERS_FOLDER):
        folder_paths.add_model_folder_path(kind, str(Path(folder_paths.models_dir, kind)))
    with suppress(OSError):
        Path(folder_paths.models_dir, WEIGHTS_FOLDER).mkdir(parents=True, exist_ok=True)


def install_examples() -> None:
    """Load Image reads only the input folder, so the workflows' pictures are copied there. Nothing is replaced."""
    inputs = Path(folder_paths.get_input_directory())
    try:
        inputs.mkdir(parents=True, exist_ok=True)
        for example in EXAMPLES.glob("dgpst_*"):
            if not (inputs / example.name).exists():
                shutil.copyfile(example, inputs / example.name)
        if not (inputs / SHOOT).exists():
            (inputs / SHOOT).mkdir()
            for name in SHOOT_PICTURES:
                shutil.copyfile(EXAMPLES / name, inputs / SHOOT / name)
    except OSError as error:
        logging.warning("DGPST could not copy its example pictures to %s: %s", inputs, error)


def model_folders(kind: str, holds: Callable[[Path], bool]) -> dict[str, Path]:
    """The folders of this kind with a file that `holds` accepts, by the name that a widget shows."""
    found: dict[str, Path] = {}
    for root in folder_paths.get_folder_paths(kind):
        for folder, inner, files in os.walk(root, followlinks=True):
            inner[:] = (name for name in inner if name not in (".git", "__MACOSX"))
            if any(map(holds, map(Path, files))):
                found.setdefault(Path(folder).relative_to(root).as_posix(), Path(folder))
    return dict(sorted(found.items()))


def missing_folder(kind: str, name: str, remedy: str) -> InputError:
    searched = " or ".join(folder_paths.get_folder_paths(kind))
    return InputError(f"There is no model '{name}' under {searched}; {remedy}.")


def input_pngs() -> list[str]:
    return sorted(path.name for path in Path(folder_paths.get_input_directory()).glob("*.[pP][nN][gG]"))


def input_pictures() -> list[str]:
    inputs = Path(folder_paths.get_input_directory())
    return sorted(path.name for path in inputs.glob("*") if is_picture(path) and not path.name.startswith("clipspace-"))


def input_folders() -> list[str]:
    inputs = Path(folder_paths.get_input_directory())
    return sorted(
        Path(folder, name).relative_to(inputs).as_posix() for folder, inner, _ in os.walk(inputs) for name in inner
    )


def input_file(name: str) -> Path:
    """ComfyUI marks a name in its output folder with `[output]`."""
    name, base = folder_paths.annotated_filepath(name)
    outputs = folder_paths.get_output_directory()
    if base not in (None, outputs, folder_paths.get_input_directory()):
        raise InputError(f"'{name}' is only a preview; save it, or upload it.")
    return within(Path(outputs if base == outputs else folder_paths.get_input_directory()), name)


def output_folder(name: str) -> Path:
    return within(Path(folder_paths.get_output_directory()), name)


def check_inside(path: Path) -> None:
    """For a file that was found in the input folder, or is to be written to the output folder."""
    bases = map(Path, (folder_paths.get_input_directory(), folder_paths.get_output_directory()))
    base = max((one for one in bases if path.is_relative_to(one)), key=lambda one: len(one.parts))
    within(base, path.relative_to(base))


def unused_output(name: str, suffix: str) -> Path:
    """Numbered as ComfyUI's own results are."""
    paths = (output_folder(f"{name.strip()}_{number:05}{suffix}") for number in count(1))
    return next(path for path in paths if not path.exists())


def named_output(path: Path) -> dict[str, str]:
    """As the frontend names a file."""
    folder = path.resolve().parent.relative_to(Path(folder_paths.get_output_directory()).resolve())
    return {"filename": path.name, "subfolder": "/".join(folder.parts), "type": "output"}


def looks() -> list[str]:
    bases = {"": folder_paths.get_input_directory(), " [output]": folder_paths.get_output_directory()}
    found = (
        (path.relative_to(base), mark) for mark, base in bases.items() for path in Path(base).rglob(f"*{LOOK_SUFFIX}")
    )
    return sorted(path.as_posix() + mark for path, mark in found)


def within(base: Path, name: str | Path) -> Path:
    """A shared workflow must not reach the rest of the disk, by `..` or by a link."""
    if "\0" in str(name) or not (base / name).resolve().is_relative_to(base.resolve()):
        raise InputError(f"'{name}' is outside ComfyUI's {base.name} folder; the nodes read and write only there.")
    return base / name


def temp_folder() -> Path:
    return Path(folder_paths.get_temp_directory())
