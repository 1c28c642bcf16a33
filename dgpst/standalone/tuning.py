"""Puts loaded networks on their device in the form that it runs fastest. They cannot be trained afterwards."""

import ctypes
import platform
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..diffusion import kernels
from .lean_vae import make_lean
from .networks import Networks
from .offloading import leave_off_card
from .replay import Replays


def tuned(networks: Networks, device: torch.device) -> Networks:
    if device.type == "cpu":
        return _for_cpu(networks)
    convolutional = networks.unet, networks.controlnet, networks.hint_encoder, networks.vae
    # In the VAE each follows a norm whose output has no other use, and at full size that output is large.
    for layer in networks.vae.modules():
        if isinstance(layer, nn.SiLU):
            layer.inplace = True
    if device.type != "cuda":
        return networks.to(device)
    for network in convolutional:
        nn.Module.to(network, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    # The two encoders are a third of the weights and run thrice a pair, so they wait outside the card.
    for encoder in (networks.clip_vision, networks.text_encoder):
        leave_off_card(encoder, device)
    for network in (*convolutional, networks.semantic, networks.style):
        network.to(device)
    return replace(networks, call=Replays(device))


def _for_cpu(networks: Networks) -> Networks:
    vae, adapters = networks.vae, (networks.semantic, networks.style)
    make_lean(vae)
    if networks.unet.dtype != torch.float32:
        for network in (*adapters, vae.decoder):
            if next(network.parameters()).dtype == torch.float32:
                network.half()
    halves = vae.encoder, vae.decoder
    for network in (*adapters, *halves, networks.unet, networks.controlnet, networks.hint_encoder):
        _replace_layers(network)
        _give_memory_back()
    for network in halves:
        network.register_forward_pre_hook(_give_memory_back)
    return networks


def _give_memory_back(*_: object) -> None:
    """glibc keeps what small tensors leave, and cannot put a large one there."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class _CpuConv2d(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._geometry = layer.stride, (layer.padding,) * 2 if isinstance(layer.padding, int) else layer.padding
        self.bias, self._convolve = layer.bias, kernels.convolve_fp32
        if layer.weight.dtype == torch.bfloat16:
            self._convolve, self.weight = kernels.convolve, kernels.pack(layer.weight.detach(), *self._geometry)
        else:
            self.weight = layer.weight.detach().contiguous(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(x, self.weight, self.bias, *self._geometry)


class _WidenedLinear(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.bias, self.weight = layer.bias, layer.weight.detach()

    def forward(self, x: Tensor) -> Tensor:
        return kernels.linear_fp32(x, self.weight, self.bias)


def _replace_layers(network: nn.Module) -> None:
    """One at a time, so that each weight is freed as it is laid out anew. What is in fp16 then computes in fp32."""
    in_fp16 = next(network.parameters()).dtype == torch.float16
    for name in [name for name, _ in network.named_modules()]:
        if isinstance(layer := network.get_submodule(name), nn.Conv2d):
            network.set_submodule(name, _CpuConv2d(layer))
        elif in_fp16 and isinstance(layer, nn.Linear):
            network.set_submodule(name, _WidenedLinear(layer))
    if in_fp16:
        nn.Module.float(network)
