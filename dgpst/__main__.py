"""`python -m dgpst`, or this file by its path, for a Python that does not search the current folder."""

import sys
from importlib import import_module
from pathlib import Path

if not __package__:
    _package = Path(__file__).parent
    # Python may have put this file's folder first, where our modules would hide others of their names.
    sys.path[:] = [str(_package.parent), *(path for path in sys.path if Path(path).resolve() != _package.resolve())]

sys.exit(import_module(".cli", __package__ or "dgpst").main())
