"""Where this copy and ComfyUI are, and how a command is typed here.

The scripts run this before anything is installed, so it needs only the standard library.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from ..errors import InputError

PACKAGE = Path(os.path.normpath(Path(__file__).absolute())).parents[1]
"""By the way that it was reached: a link in `custom_nodes` is not followed."""
PACK = PACKAGE.parent if (PACKAGE.parent / "nodes/host").is_dir() else None
"""None where pip has installed the package alone."""


def is_comfyui(folder: Path) -> bool:
    return os.path.isfile(folder / "folder_paths.py")  # noqa: PTH113 (Path's own raises in a folder that is shut to us)


def surroundings() -> list[Path]:
    """The folders around this package, the working folder and this Python, and those that it imports from."""
    starts = _through_links(PACKAGE), _through_links(Path.cwd()), Path(sys.executable).parent
    return [*(place for start in starts for place in (start, *start.parents)), *map(Path, filter(None, sys.path))]


def _through_links(path: Path) -> Path:
    """The system gives the working folder with its links followed; the shell knows the way that the user came."""
    came = Path(os.environ.get("PWD", ""))
    if came.is_absolute() and came.resolve() == Path.cwd() and path.is_relative_to(Path.cwd()):
        return came / path.relative_to(Path.cwd())
    return path


def find_comfyui(*, otherwise: Path | None = None) -> Path | None:
    """The folder with ComfyUI's program: that in COMFYUI_PATH; else the first of the surroundings; else `otherwise`."""
    given = os.environ.get("COMFYUI_PATH")
    places = [Path(given)] if given else [*surroundings(), otherwise]
    found = next((place.resolve() for place in places if place and is_comfyui(place)), None)
    if given and not found:
        raise InputError(f"{given} is not a ComfyUI; give the folder with its main.py.")
    return found


def command_line(*arguments: str | Path) -> str:
    """`dgpst ARGUMENTS`, as it can be typed in any folder on this installation."""
    script = Path(sys.argv[0]).absolute()
    if script.stem == "dgpst" and not script.is_dir():
        return _line(_program(script), *arguments)
    return _python(_through_links(PACKAGE) / "__main__.py", *arguments)


def pip_line(*arguments: str | Path) -> str:
    """`pip ARGUMENTS` for this Python, which need not be the one on the PATH."""
    return _python("-m", "pip", *arguments)


def _python(*arguments: str | Path) -> str:
    # With the flag that it runs under, it sees the same packages.
    flags = ["-I"] if sys.flags.isolated else ["-s"] if sys.flags.no_user_site else []
    return _line(_program(Path(sys.executable)), *flags, *arguments)


def _program(path: Path) -> str | Path:
    name = path.name.removesuffix(".exe")
    found = shutil.which(name)
    return name if found and Path(found).parent == path.parent else path


def _line(*words: str | Path) -> str:
    """Only double quotes mean the same to cmd.exe, PowerShell and sh."""
    texts = (str(word) if sys.platform == "win32" else re.sub(r'[\\"$`]', r"\\\g<0>", str(word)) for word in words)
    return " ".join(text if re.fullmatch(r"[\w:./\\-]+", text) else f'"{text}"' for text in texts)
