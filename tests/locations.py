"""Where the tests find things. Run as a script, it prints ComfyUI's folder, or nothing."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ORACLE = ROOT / "tests/oracle"
FULL_ORACLE = Path(os.environ.get("DGPST_ORACLE", ROOT.parent / "shared/oracle"))


def find_comfyui():
    if given := os.environ.get("COMFYUI_PATH"):
        assert Path(given, "comfyui_version.py").is_file(), f"COMFYUI_PATH is {given}, which is not a ComfyUI"
    places = [*([Path(given)] if given else []), *ROOT.parents, Path.home() / "comfy/ComfyUI"]
    return next((place.resolve() for place in places if (place / "comfyui_version.py").is_file()), None)


if __name__ == "__main__":
    print(find_comfyui() or "")
