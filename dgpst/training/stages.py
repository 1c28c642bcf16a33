"""What each stage trains, and its losses (Eq. 5-6, 13-15)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..diffusion.adapter import ImagePrompt
from ..diffusion.warp import warp_values
from ..diffusion.wavelet import haar_hint
from ..regions.labels import one_hot
from ..settings import DEFAULTS, Recipe
from ..standalone.networks import Networks
from .batches import Batch, draw_noise


class Stage(nn.Module):
    """Its parameters are the ones to train. Called on a batch and its latents, it gives each weighted loss."""

    def __init__(self, networks: Networks, *trained: nn.Module) -> None:
        super().__init__()
        self.networks = networks
        self.trained = nn.ModuleList(trained).requires_grad_(True).train()
        with torch.no_grad():
            self.text = networks.text(DEFAULTS.prompt)

    def hidden(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            return self.networks.picture_hidden(images, "centre_crop")

    def noise_loss(self, latents: Tensor, seeds: list[int], prompt: ImagePrompt, *control: Any) -> Tensor:
        sigmas = self.networks.sigmas
        timesteps, noise = draw_noise(latents, seeds, len(sigmas))
        sigma = sigmas[timesteps].to(latents).view(-1, 1, 1, 1)
        z = (latents + sigma * noise) / (1 + sigma**2).sqrt()
        return F.mse_loss(self.networks.noise(z, timesteps, self.text, prompt, *control), noise)


class SemanticStage(Stage):
    """Stage 1: the semantic adapter."""

    def __init__(self, networks: Networks, recipe: Recipe, lpips: nn.Module | None) -> None:
        super().__init__(networks, networks.semantic)
        self.recipe, self.lpips = recipe, lpips

    def forward(self, batch: Batch, latents: Tensor) -> dict[str, Tensor]:
        assert batch.labels is not None
        networks, count = self.networks, len(batch.seeds)
        images = batch.images.to(latents)
        tokens = networks.semantic.tokens(self.hidden(images))
        ours, theirs = networks.features(latents, self.text, networks.semantic.prompt(tokens)).split(count)
        own_labels, their_labels = one_hot(batch.labels.to(latents.device)).split(count)
        losses = {
            "noise": self.noise_loss(latents[:count], batch.seeds, networks.semantic.prompt(tokens[:count])),
            "mask": self.recipe.mask_weight * F.l1_loss(warp_values(their_labels, theirs, ours), own_labels),
        }
        if self.lpips is not None:
            back = warp_values(warp_values(images[count:], theirs, ours), ours, theirs)
            losses["cycle"] = self.recipe.cycle_weight * self.lpips(back, images[count:]).mean()
        return losses


class StyleStage(Stage):
    """Stage 2: the ControlNet and the style adapter, with each picture as its own content and style."""

    def __init__(self, networks: Networks) -> None:
        super().__init__(networks, networks.style, networks.controlnet, networks.hint_encoder)

    def forward(self, batch: Batch, latents: Tensor) -> dict[str, Tensor]:
        networks, images = self.networks, batch.images.to(latents)
        prompt, hint = networks.style(self.hidden(images)), networks.embed_hint(haar_hint(images))
        return {"noise": self.noise_loss(latents, batch.seeds, prompt, hint, DEFAULTS.control_strength)}
