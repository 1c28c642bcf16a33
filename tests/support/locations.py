"""Where the tests find things."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ORACLE = ROOT / "tests/oracle"
RELEASED = ROOT / "tests/released"
FULL_ORACLE = Path(os.environ.get("DGPST_ORACLE", ROOT.parent / "shared/oracle"))

# The tests start ComfyUI as the benchmarks do.
sys.path.append(str(ROOT / "tools/benchmark"))
