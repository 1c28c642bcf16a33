"""Every figure of speed and memory in docs/measurements.md, from a pair of pictures."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import delivery
import diffusion
import features
import instant
import processes
from comfyui import ROOT

from dgpst import read_picture

WITHOUT_DIFFUSION = {part.__name__: part.run for part in (instant, processes, features, delivery)}
PARTS = [*WITHOUT_DIFFUSION, "diffusion"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", metavar="PART,PART", help=f"all, or some of {', '.join(PARTS)}")
    bundled = [ROOT / "pictures/dgpst_astronaut.png", ROOT / "pictures/dgpst_grace_hopper.jpg"]
    parser.add_argument("pictures", type=Path, nargs="*", default=bundled, metavar="CONTENT REFERENCE")
    parser.add_argument("--videos", type=Path, nargs="*", default=[ROOT / "pictures/dgpst_astronaut_pan.mp4"])
    diffusion.add_options(parser)
    given = parser.parse_args()
    parts = PARTS if given.parts == "all" else given.parts.split(",")
    if len(given.pictures) != 2 or not set(parts) <= set(PARTS):
        parser.error("name the parts first; then give a content and a reference, or neither")
    if parts[1:]:
        # A process can load ComfyUI only once.
        for part in parts:
            subprocess.run([sys.executable, __file__, part, *sys.argv[2:]], check=True)
        return
    content, reference = (read_picture(path).pixels[:, :3] for path in given.pictures)
    if parts == ["diffusion"]:
        diffusion.run(content, reference, given)
        return
    with tempfile.TemporaryDirectory() as folder:
        WITHOUT_DIFFUSION[parts[0]](content, reference, given.videos, Path(folder))


if __name__ == "__main__":
    main()
