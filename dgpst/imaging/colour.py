"""sRGB to and from CIELAB (D65), on tensors whose second axis is the three channels."""

import torch
from torch import Tensor

# Linear sRGB to XYZ, with each row divided by the white point.
_TO_XYZ = torch.tensor([[0.433953, 0.376219, 0.189828], [0.212671, 0.715160, 0.072169], [0.017758, 0.109477, 0.872765]])
_TO_LAB = torch.tensor([[0.0, 116.0, 0.0], [500.0, -500.0, 0.0], [0.0, 200.0, -200.0]])
_KNEE = 6 / 29
_BROWNING = 0.012


def _mix(matrix: Tensor, image: Tensor) -> Tensor:
    return (matrix.to(image) @ image.reshape(len(image), 3, -1)).view(image.shape)


def to_linear(image: Tensor) -> Tensor:
    return torch.where(image > 0.04045, ((image + 0.055) / 1.055) ** 2.4, image / 12.92)


def from_linear(linear: Tensor) -> Tensor:
    return torch.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, linear * 12.92)


def to_lab(image: Tensor) -> Tensor:
    xyz = _mix(_TO_XYZ, to_linear(image))
    return _mix(_TO_LAB, torch.where(xyz > _KNEE**3, xyz ** (1 / 3) - 4 / 29, xyz / (3 * _KNEE**2)))


def from_lab(lab: Tensor) -> Tensor:
    """A colour outside sRGB fades towards the grey of its own lightness until it fits, so its hue holds."""
    root = _mix(_TO_LAB.inverse(), lab) + 4 / 29
    xyz = torch.where(root > _KNEE, root**3, (root - 4 / 29) * (3 * _KNEE**2))
    grey = xyz[:, 1:2].clamp(0, 1)
    tint = _mix(_TO_XYZ.inverse(), xyz) - xyz[:, 1:2]
    room = torch.where(tint > 0, 1 - grey, grey) + 1e-6
    return from_linear((grey + tint / (tint.abs() / room).amax(1, keepdim=True).clamp(min=1)).clamp(0, 1))


def at_lightness(lab: Tensor, light: Tensor) -> Tensor:
    """The same colour, lighter or darker. As with hair and skin, a darker yellow turns brown, and not khaki."""
    own, a, b = lab.split(1, dim=1)
    a = a + _BROWNING * (own - light).clamp(min=0) * (b - a.abs()).clamp(min=0)
    return torch.cat([light, torch.cat([a, b], dim=1) * ((light + 16) / (own + 16)).clamp(min=0).sqrt()], dim=1)
