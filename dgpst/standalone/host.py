"""The networks on diffusers and transformers, behind the calls that the core needs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import ddim
from ..adapter import Adapter, ImagePrompt
from .attention import prompted


class _TappedError(Exception):
    """Carries the features out of the UNet, so that the blocks after them do not run."""


@dataclass(frozen=True)
class Networks:
    """Takes and gives fp32 tensors, whatever the networks compute in. Latents are in the UNet's scale."""

    unet: Any
    controlnet: Any
    vae: Any
    tokenizer: Any
    text_encoder: Any
    clip_vision: Any
    semantic: Adapter
    style: Adapter
    sigmas: Tensor
    """The noise level of each training timestep."""

    @property
    def device(self) -> torch.device:
        return self.unet.device

    def text(self, prompt: str) -> Tensor:
        ids = self.tokenizer(prompt, padding="max_length", truncation=True, return_tensors="pt").input_ids
        return self.text_encoder(ids.to(self.text_encoder.device))[0].to(self.device, torch.float32)

    def clip_hidden(self, pixels: Tensor) -> Tensor:
        """The penultimate layer's tokens for normalised pixels."""
        return self.clip_vision(pixels.to(self.clip_vision.dtype), output_hidden_states=True).hidden_states[-2].float()

    def encode(self, image: Tensor) -> Tensor:
        posterior = self.vae.encode((image[:, :3] * 2 - 1).to(self.vae.dtype)).latent_dist
        return posterior.mode().float() * self.vae.config.scaling_factor

    def decode(self, latent: Tensor) -> Tensor:
        image = self.vae.decode((latent / self.vae.config.scaling_factor).to(self.vae.dtype)).sample
        return (image.float() / 2 + 0.5).clamp(0, 1)

    def noise(
        self,
        z: Tensor,
        timestep: Tensor,
        text: Tensor,
        prompt: ImagePrompt | None = None,
        hint: Tensor | None = None,
        control_strength: float = 1.0,
    ) -> Tensor:
        """One UNet pass on a unit-variance latent. The ControlNet sees the text only."""
        dtype = self.unet.dtype
        inputs = z.to(dtype), timestep.to(self.device), text.to(dtype).expand(len(z), -1, -1)
        down = middle = None
        if hint is not None and control_strength:
            down, middle = self.controlnet(*inputs, hint.to(dtype), control_strength, return_dict=False)
        with prompted(self.unet, prompt):
            result = self.unet(*inputs, down_block_additional_residuals=down, mid_block_additional_residual=middle)
        return result.sample.float()

    def denoiser(
        self,
        text: Tensor,
        prompt: ImagePrompt | None = None,
        hint: Tensor | None = None,
        control_strength: float = 1.0,
    ) -> ddim.Denoiser:
        prompt = prompt and prompt.to(self.device, self.unet.dtype)

        def denoise(x: Tensor, sigma: float) -> Tensor:
            timestep = (self.sigmas - sigma).abs().argmin()
            return x - sigma * self.noise(x / ddim.scale(sigma), timestep, text, prompt, hint, control_strength)

        return denoise

    def features(self, latent: Tensor, text: Tensor, prompt: ImagePrompt) -> Tensor:
        """The output of the third up block for a clean latent."""

        def tap(module: nn.Module, inputs: object, output: Tensor) -> None:
            raise _TappedError(output)

        z = latent / ddim.scale(float(self.sigmas[ddim.FEATURE_TIMESTEP]))
        try:
            with self.unet.up_blocks[2].register_forward_hook(tap):
                self.noise(z, torch.tensor(ddim.FEATURE_TIMESTEP), text, prompt)
        except _TappedError as tapped:
            return tapped.args[0].float()
        raise AssertionError("the UNet never reached its third up block")
