"""The files that runs on a card are given, and what the command makes of them on the CPU. conftest.py shares them."""

import pytest
import torch
import torch.nn.functional as F

from dgpst import Look, write_picture
from dgpst.files.labels import read_labels
from dgpst.imaging.images import resize

from support import tiny_parser
from support.card_command import run_commands
from support.card_process import apart
from support.locations import ROOT
from support.server import write_frames


@pytest.fixture(scope="session")
def laid_out(astronaut, hopper, tanguy, tmp_path_factory):
    """A ComfyUI base folder. The mask is so large that CUDA could not shrink it to a latent's size."""
    base = tmp_path_factory.mktemp("card")
    content, around = resize(astronaut, (128, 128)), (80, 112, 16, 80)
    labels = read_labels(ROOT / "tests/support/labels/astronaut.labels.png").float()
    labels = F.interpolate(labels.where(labels < 19, 1), (128, 128), mode="nearest-exact")
    pictures = {
        "cut-out": torch.cat([content, F.pad(torch.ones(1, 1, 128, 120), (0, 8))], dim=1),
        "reference": resize(hopper, (150, 128)),
        "mask": F.pad(torch.ones(1, 1, 900, 1024), (0, 0, 0, 124)),
        "far": F.pad(content, around, mode="replicate"),
        "far.labels": F.pad(labels, around) / 255,
        "shoot/first": content,
        "shoot/second": resize(tanguy, (160, 128)),
    }
    for name, pixels in pictures.items():
        write_picture(base / f"input/{name}.png", pixels)
    Look.of(pictures["reference"]).save(base / "input/saved.look")
    write_frames(base / "input/clip.mp4", torch.cat([content, content.roll(2, 3)]))
    torch.manual_seed(0)
    tiny_parser(base / "models/face_parsing/tiny", says=13)
    return base


@pytest.fixture(scope="session")
def expected(laid_out, narrow_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("cpu")
    return apart(run_commands, laid_out, narrow_files, out, None, "--precision=fp32").pictures
