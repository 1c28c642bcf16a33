"""sRGB to and from CIELAB (D65), on tensors whose second axis is the three channels."""

import numpy as np
import torch
from torch import Tensor

from .tensors import constant

# Linear sRGB to XYZ, with each row divided by the white point.
_TO_XYZ = (0.433953, 0.376219, 0.189828), (0.212671, 0.715160, 0.072169), (0.017758, 0.109477, 0.872765)
_TO_LAB = (0.0, 116.0, 0.0), (500.0, -500.0, 0.0), (0.0, 200.0, -200.0)
_FROM_XYZ, _FROM_LAB = (tuple(map(tuple, np.linalg.inv(matrix).tolist())) for matrix in (_TO_XYZ, _TO_LAB))
_TOE, _KNEE = 0.04045, 6 / 29
"""Where sRGB's curve turns straight, and Lab's."""
_BROWNING = 0.012


def _mix(matrix: tuple[tuple[float, ...], ...], image: Tensor) -> Tensor:
    return (constant(matrix, image) @ image.reshape(len(image), 3, -1)).view(image.shape)


def _power(values: Tensor, exponent: float) -> Tensor:
    """In place. On a CPU, `pow` and `where` each take several times as long as these curves do without them."""
    return values.log_().mul_(exponent).exp_()


def to_linear(image: Tensor) -> Tensor:
    curved = _power(image.clamp(min=_TOE).add_(0.055).div_(1.055), 2.4)
    return curved.sub(((_TOE + 0.055) / 1.055) ** 2.4).add_(image.clamp(max=_TOE), alpha=1 / 12.92)


def from_linear(linear: Tensor) -> Tensor:
    curved = _power(linear.clamp(min=_TOE / 12.92), 1 / 2.4).sub((_TOE / 12.92) ** (1 / 2.4))
    return curved.mul_(1.055).add_(linear.clamp(max=_TOE / 12.92), alpha=12.92)


def to_lab(image: Tensor) -> Tensor:
    xyz = _mix(_TO_XYZ, to_linear(image))
    root = _power(xyz.clamp(min=_KNEE**3), 1 / 3).sub(_KNEE)
    return _mix(_TO_LAB, root.add_(xyz.clamp(max=_KNEE**3), alpha=1 / (3 * _KNEE**2)))


def from_lab(lab: Tensor) -> Tensor:
    """A colour outside sRGB fades towards the grey of its own lightness until it fits, so its hue holds."""
    root = _mix(_FROM_LAB, lab) + 4 / 29
    xyz = (root.clamp(min=_KNEE) ** 3).add_(root.clamp(max=_KNEE) - _KNEE, alpha=3 * _KNEE**2)
    grey = xyz[:, 1:2].clamp(0, 1)
    tint = _mix(_FROM_XYZ, xyz) - xyz[:, 1:2]
    beyond = (tint.amax(1, keepdim=True) / (1 - grey + 1e-6)).maximum(-tint.amin(1, keepdim=True) / (grey + 1e-6))
    return from_linear(grey.addcdiv(tint, beyond.clamp(min=1)).clamp(0, 1))


def length(steps: Tensor) -> Tensor:
    """Of each step of colour. Over a picture's channels, `norm` takes a hundred times as long."""
    return steps.square().sum(1, keepdim=True).sqrt_()


def at_lightness(lab: Tensor, light: Tensor) -> Tensor:
    """The same colour, lighter or darker. As with hair and skin, a darker yellow turns brown, and not khaki."""
    own, a, b = lab.split(1, dim=1)
    a = a + _BROWNING * (own - light).clamp(min=0) * (b - a.abs()).clamp(min=0)
    return torch.cat([light, torch.cat([a, b], dim=1) * ((light + 16) / (own + 16)).clamp(min=0).sqrt()], dim=1)
