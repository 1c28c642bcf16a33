"""The starting latent (Eq. 10-12). Every step commutes with a common scale, so any host's latents fit."""

import torch
from torch import Tensor

from ..errors import InputError
from ..imaging.images import Size, paired_count, size_of
from ..settings import DEFAULTS, LatentMethod
from .wavelet import low_band


def adain(content: Tensor, style: Tensor) -> Tensor:
    """Eq. 10: `content` with the mean and spread of each channel of `style`."""
    content_variance, content_mean = torch.var_mean(content, dim=(2, 3), keepdim=True)
    style_variance, style_mean = torch.var_mean(style, dim=(2, 3), keepdim=True)
    return (content - content_mean) * ((style_variance + 1e-5) / (content_variance + 1e-5)).sqrt() + style_mean


def initial_latent(
    content: Tensor,
    warped: Tensor,
    gamma: float = DEFAULTS.gamma,
    method: LatentMethod = DEFAULTS.latent_method,
    wavelet: str = DEFAULTS.wavelet,
    levels: int = DEFAULTS.levels,
) -> Tensor:
    """Merge two inverted latents. The methods other than `adain_wavelet` are the ablations of Figure 6."""
    if content.shape[1] != warped.shape[1]:
        raise InputError(
            f"The content latent has {content.shape[1]} channels and the reference latent {warped.shape[1]}; "
            "encode both with the same VAE."
        )
    paired_count(content=content, reference=warped)
    content, warped = torch.broadcast_tensors(
        content.float(), _fitted(warped.to(content.device), size_of(content)).float()
    )
    match method:
        case "content":
            styled = content
        case "reference":
            styled = warped
        case "adain":
            styled = adain(content, warped)
        case "adain_wavelet":
            styled = adain(content, warped)
            styled = styled + low_band(warped - styled, wavelet, levels)
    return torch.lerp(content, styled, gamma)


def _fitted(noisy: Tensor, size: Size) -> Tensor:
    """For a reference that was not warped. Rows are left out or mirrored, because resizing would smooth the noise."""
    for axis, wanted in zip((2, 3), size, strict=True):
        length = noisy.shape[axis]
        places = (torch.arange(wanted) - (wanted - 1) / 2) * max(1, length / wanted) + length / 2
        places = places.floor().long() % (2 * length)
        noisy = noisy.index_select(axis, torch.minimum(places, 2 * length - 1 - places).to(noisy.device))
    return noisy
