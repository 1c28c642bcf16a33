"""The Haar hint (Eq. 7-8) and the low band of any discrete wavelet (Eq. 11)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..settings import check_wavelet

HINT_CHANNELS = 9


def haar_hint(image: Tensor) -> Tensor:
    """LH, HL and HH of an image with even sides, enlarged to its size: B3HW in [0, 1] to B9HW."""
    # Mapping to [-1, 1] doubles each difference, which cancels the filters' factor of a half.
    a, b, c, d = (image[:, :3, row::2, column::2] for row in (0, 1) for column in (0, 1))
    bands = torch.cat([(b + d) - (a + c), (c + d) - (a + b), (a + d) - (b + c)], dim=1)
    return F.interpolate(bands, scale_factor=2, mode="bilinear")


def low_band(x: Tensor, wavelet: str, levels: int) -> Tensor:
    """What is left of `x` when every detail band of a `levels`-deep transform is zero."""
    check_wavelet(wavelet)
    rows, columns = (_low_pass(side, wavelet, levels).to(x) for side in x.shape[-2:])
    return rows @ x @ columns.T


def _low_pass(length: int, wavelet: str, levels: int) -> Tensor:
    """The one-dimensional low band as a matrix, so that it runs on any device and at odd lengths."""
    import numpy as np
    import pywt

    matrix = np.eye(length)
    lengths = []
    for _ in range(levels):
        lengths.append(len(matrix))
        matrix, _ = pywt.dwt(matrix, wavelet, mode="symmetric", axis=0)
    for before in reversed(lengths):
        matrix = pywt.idwt(matrix, None, wavelet, mode="symmetric", axis=0)[:before]
    return torch.from_numpy(matrix).float()
