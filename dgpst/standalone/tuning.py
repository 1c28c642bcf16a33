"""Puts loaded networks on their device in the form that it runs fastest. They cannot be trained afterwards."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..diffusion import kernels
from .networks import Networks
from .offloading import leave_off_card
from .replay import Replays


def tuned(networks: Networks, device: torch.device) -> Networks:
    convolutional = networks.unet, networks.controlnet, networks.hint_encoder, networks.vae
    # In the VAE each follows a norm whose output has no other use, and at full size that output is large.
    for layer in networks.vae.modules():
        if isinstance(layer, nn.SiLU):
            layer.inplace = True
    for network in convolutional:
        if device.type == "cpu":
            _replace_convolutions(network)
        if device.type != "mps":
            nn.Module.to(network, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    if device.type == "cpu":
        return networks
    if device.type != "cuda":
        return networks.to(device)
    # The two encoders are a third of the weights and run thrice a pair, so they wait outside the card.
    for encoder in (networks.clip_vision, networks.text_encoder):
        leave_off_card(encoder, device)
    for network in (*convolutional, networks.semantic, networks.style):
        network.to(device)
    return replace(networks, call=Replays(device))


class _CpuConv2d(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._geometry = layer.stride, (layer.padding,) * 2 if isinstance(layer.padding, int) else layer.padding
        self.bias, self._convolve = layer.bias, kernels.convolve_fp32
        if layer.weight.dtype == torch.bfloat16:
            self._convolve, self.weight = kernels.convolve, kernels.pack(layer.weight.detach(), *self._geometry)
        else:
            self.weight = layer.weight

    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(x, self.weight, self.bias, *self._geometry)


def _replace_convolutions(network: nn.Module) -> None:
    """One at a time, so that each weight in bf16 is freed as its packed copy is made."""
    for name in [name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d)]:
        network.set_submodule(name, _CpuConv2d(network.get_submodule(name)))
