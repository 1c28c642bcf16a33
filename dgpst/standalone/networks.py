"""The networks on diffusers and transformers, behind the calls that the core needs."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..diffusion import ddim
from ..diffusion.adapter import Adapter, ImagePrompt
from ..diffusion.checkpoint import Checkpoint
from ..imaging.images import clip_pixels
from ..settings import Framing, Preset


class _TappedError(Exception):
    """Carries the features out of the UNet, so that the blocks after them do not run."""


def _directly(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    return function(*arguments)


@dataclass(frozen=True, eq=False)
class Networks:
    """Takes and gives fp32 tensors, whatever the networks compute in. Latents are in the UNet's scale."""

    unet: Any
    controlnet: Any
    hint_encoder: nn.Module
    """The ControlNet's first layers, taken out of it because the hint is the same at every step."""
    vae: Any
    tokenizer: Any
    text_encoder: Any
    clip_vision: Any
    semantic: Adapter
    style: Adapter
    sigmas: Tensor
    """The noise level of each training timestep."""
    call: Callable[..., Tensor] = _directly
    """How a denoiser calls its UNet pass."""

    @property
    def device(self) -> torch.device:
        return next(self.unet.parameters()).device

    def modules(self) -> list[nn.Module]:
        return [network for network in vars(self).values() if isinstance(network, nn.Module)]

    def to(self, device: torch.device) -> "Networks":
        for network in self.modules():
            network.to(device)
        return self

    def checkpoint(self) -> Checkpoint:
        controlnet = self.controlnet.state_dict() | self.hint_encoder.state_dict(prefix="controlnet_cond_embedding.")
        return Checkpoint(self.semantic.state_dict(), self.style.state_dict(), controlnet)

    def text(self, prompt: str) -> Tensor:
        length = self.text_encoder.config.max_position_embeddings
        ids = self.tokenizer(
            prompt, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        ).input_ids
        return self.text_encoder(ids.to(self.device))[0].float()

    def clip_hidden(self, pixels: Tensor) -> Tensor:
        """The penultimate layer's tokens for normalised pixels."""
        return self.clip_vision(pixels.to(self.clip_vision.dtype), output_hidden_states=True).hidden_states[-2].float()

    def picture_hidden(self, image: Tensor, framing: Framing) -> Tensor:
        return self.clip_hidden(clip_pixels(image, self.clip_vision.config.image_size, framing))

    def encode(self, image: Tensor, preset: Preset = "faithful") -> Tensor:
        """Every later stage builds on the encoder's rounding, so only the fast preset runs it in half precision."""
        half = preset == "fast" and self.decoder_dtype != torch.float32
        with torch.autocast(self.device.type, self.decoder_dtype) if half else nullcontext():
            posterior = self.vae.encode(image[:, :3] * 2 - 1).latent_dist
        return posterior.mode().float() * self.vae.config.scaling_factor

    def decode(self, latent: Tensor) -> Tensor:
        image = self.vae.decode((latent / self.vae.config.scaling_factor).to(self.decoder_dtype)).sample
        return (image.float() / 2 + 0.5).clamp(0, 1)

    @property
    def decoder_dtype(self) -> torch.dtype:
        return self.vae.post_quant_conv.weight.dtype

    def embed_hint(self, hint: Tensor) -> Tensor:
        return self.hint_encoder(hint.to(self.unet.dtype))

    def noise(
        self,
        z: Tensor,
        timestep: Tensor,
        text: Tensor,
        prompt: ImagePrompt | None = None,
        embedded_hint: Tensor | None = None,
        control_strength: float = 1.0,
    ) -> Tensor:
        """One UNet pass on a unit-variance latent. The ControlNet sees the text only."""
        dtype = self.unet.dtype
        inputs = z.to(dtype), timestep.to(z.device), text.to(dtype)
        down = middle = None
        if embedded_hint is not None and control_strength:
            down, middle = self.controlnet(*inputs, embedded_hint, control_strength, return_dict=False)
        return self.unet(
            *inputs,
            cross_attention_kwargs={"prompt": prompt},
            down_block_additional_residuals=down,
            mid_block_additional_residual=middle,
        ).sample.float()

    def denoiser(
        self,
        text: Tensor,
        prompt: ImagePrompt | None = None,
        hint: Tensor | None = None,
        control_strength: float = 1.0,
    ) -> ddim.Denoiser:
        fields = None if prompt is None else vars(prompt.to(self.device, self.unet.dtype))
        embedded = None if hint is None else self.embed_hint(hint)
        timesteps = torch.arange(len(self.sigmas), device=self.device)

        def denoise(x: Tensor, sigma: float) -> Tensor:
            # A CPU gains nothing from a batch, and its size would change bf16's rounding and so the picture.
            if x.is_cpu and len(x) > 1 and prompt is None and hint is None:
                return torch.cat([denoise(one, sigma) for one in x.split(1)])
            z, timestep = x / ddim.scale(sigma), timesteps[int((self.sigmas - sigma).abs().argmin())]
            return x - sigma * self.call(self._noise_from_fields, z, timestep, text, fields, embedded, control_strength)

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

    def _noise_from_fields(
        self, z: Tensor, timestep: Tensor, text: Tensor, prompt: dict[str, Any] | None, *control: Any
    ) -> Tensor:
        """`noise` with the prompt as a dict, in which `call` can find the tensors."""
        return self.noise(z, timestep, text, None if prompt is None else ImagePrompt(**prompt), *control)
