"""The starting latent (Eq. 10-12). Every step commutes with a common scale, so any host's latents fit."""

import torch
from torch import Tensor

from ..errors import InputError
from ..imaging.images import paired_count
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
    if content.shape[1:] != warped.shape[1:]:
        raise InputError(
            f"The content latent is {tuple(content.shape[1:])} and the reference latent {tuple(warped.shape[1:])}; "
            "encode the warped reference, which has the content's size."
        )
    paired_count(content=content, reference=warped)
    content, warped = torch.broadcast_tensors(content.float(), warped.float())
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
