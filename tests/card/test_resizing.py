"""Antialiased resizing, on any device and no more often than needed."""

import pytest
import torch
import torch.nn.functional as F

from dgpst.imaging.images import MOST_CUDA_SHRINK, resample, resize

from support import seeded
from support.card import OLD_MAC, RTX_3060, RX_6800
from support.card_driver import plugged_in
from support.graph import sample
from support.locations import ROOT

SIZES = [(8, 12), (1, 1), (7, 700), (300, 5), (480, 720)]
"""For a picture of 240 by 360: the first is the most that CUDA is trusted with, and the last enlarges."""


@pytest.mark.parametrize("size", SIZES)
def test_on_the_cpu_it_is_pytorchs_own_filter(size):
    image, shrinks = seeded(2, 3, 240, 360), size != SIZES[-1]
    assert torch.equal(resize(image, size), F.interpolate(image, size, mode="bicubic", antialias=True).clamp(0, 1))
    assert torch.equal(resample(image, size), F.interpolate(image, size, mode="bilinear", antialias=shrinks))


@pytest.mark.parametrize("make", [RTX_3060, RX_6800, OLD_MAC], ids=lambda make: make.name)
@pytest.mark.parametrize("function", [resize, resample])
def test_any_size_is_reached_on_any_card(make, function):
    image = seeded(2, 3, 240, 360)
    assert SIZES[0] == (240 / MOST_CUDA_SHRINK, 360 / MOST_CUDA_SHRINK)
    with plugged_in(make):
        for size in SIZES:
            found = function(image.to(make.type), size)
            assert found.device.type == make.type and torch.equal(found.cpu(), function(image, size))
        assert function(image.to(make.type, torch.float16), (1, 1)).dtype == torch.float16


def test_nothing_else_antialiases():
    files = (file for folder in ("dgpst", "nodes", "tools") for file in (ROOT / folder).rglob("*.py"))
    assert [file.name for file in files if "antialias=" in file.read_text()] == ["images.py"]


def test_an_attention_mask_is_resized_once_for_each_level_of_the_unet(node, sd, style, pack, monkeypatch):
    sizes = []
    monkeypatch.setattr(pack("host.attention"), "resample", lambda x, size: sizes.append(size) or resample(x, size))
    model = style(attention_mask=seeded(1, 99, 77))
    for latent, levels in (((13, 10), [(7, 5), (4, 3), (2, 2)]), ((8, 8), [(4, 4), (2, 2), (1, 1)])):
        sizes.clear()
        sample(node, model, sd.text, {"samples": seeded(1, 4, *latent)}, torch.tensor([3.0, 1.0, 0.0]))
        assert sizes == [latent, *levels]
