"""Strips, against PyTorch's enlargement of the whole."""

import pytest
import torch
import torch.nn.functional as F

from dgpst.imaging import strips

from support import seeded


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("own", [(1, 1), (2, 30), (37, 23), (150, 61)])
def test_the_strips_make_up_the_enlargement(monkeypatch, mode, own):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 500)
    values, size = seeded(2, 3, *own), (150, 61)
    rows = [strips.enlarged_rows(values, rows, size, mode == "bicubic") for rows in strips.strips(size, values.device)]
    assert len(rows) > 10
    torch.testing.assert_close(torch.cat(rows, dim=2), F.interpolate(values, size, mode=mode))
