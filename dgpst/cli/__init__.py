"""The `dgpst` command."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import InputError
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if arguments.command != "models":
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Imported late, so that --help and a mistyped option answer without loading torch.
    module = "commands" if arguments.command in ("transfer", "regions") else arguments.command
    try:
        return getattr(import_module(f".{module}", __name__), arguments.command)(arguments)
    except (InputError, OSError) as error:
        print(f"dgpst: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
