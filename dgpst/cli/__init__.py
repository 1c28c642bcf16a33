"""The `dgpst` command."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from io import TextIOWrapper

from ..errors import InputError
from ..models.installation import PACK, pip_line
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    # On Windows, redirected output has a code page that lacks most letters of file names.
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if arguments.command != "models":
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Imported late, so that --help and a mistyped option answer without loading torch.
    try:
        with _uncollected() if argv is None else nullcontext():
            if "device" in arguments:
                arguments.device = import_module(".device", __name__).announced_device(arguments.device)
            command = getattr(import_module(f".{arguments.command}", __name__), arguments.command)
        return command(arguments)
    except (InputError, OSError, UnicodeEncodeError) as error:
        print(f"dgpst: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if PACK is None:
            raise
        print(
            f"dgpst: This Python lacks {error.name}. If it is ComfyUI's, "
            f"run `{pip_line('install', '-r', PACK / 'requirements.txt')}`; otherwise `{pip_line('install', PACK)}`.",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 130


@contextmanager
def _uncollected() -> Iterator[None]:
    """What the libraries make lives to the end. Searching it for garbage would add half a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
