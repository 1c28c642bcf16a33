"""The paper's method from two pictures to one. `workflows/dgpst_paper.json` wires the same steps."""

from dataclasses import dataclass, replace
from itertools import count as counter
from pathlib import Path

import torch
from torch import Tensor

from .. import ddim
from ..correspondence import Side, check_lends, warp
from ..devices import best_device
from ..finish import finish
from ..images import checked, clip_pixels, item, paired_count, to_working_size
from ..latent_init import initial_latent
from ..memo import Memo, digest
from ..settings import DEFAULTS, FULL, Amounts, Precision, Progress, Settings
from ..wavelet import haar_hint
from .host import Networks
from .loading import load_networks


@dataclass(frozen=True)
class _Seen:
    """A picture at the working size, and what the networks make of it alone."""

    image: Tensor
    latent: Tensor
    clip_hidden: Tensor
    features: Tensor


class DiffusionEngine:
    """The full method. Load it once and call it for each pair."""

    def __init__(self, networks: Networks) -> None:
        self.networks = networks
        self._pictures: Memo[_Seen] = Memo(3)

    @classmethod
    def load(
        cls,
        checkpoint: str | Path,
        clip_vision: str | Path,
        weights: str | Path,
        sd_config: str | Path | None = None,
        precision: Precision = "auto",
        device: str | torch.device | None = None,
    ) -> "DiffusionEngine":
        """`checkpoint` is an SD 1.5 file, diffusers folder or hub id; `weights` is the authors' folder."""
        device = torch.device(device) if device else best_device()
        config = Path(sd_config) if sd_config else None
        return cls(load_networks(checkpoint, Path(clip_vision), Path(weights), config, device, precision))

    def transfer(
        self,
        content: Tensor,
        reference: Tensor,
        amounts: Amounts = FULL,
        *,
        settings: Settings = DEFAULTS,
        content_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        progress: Progress | None = None,
    ) -> Tensor:
        """The content at its own size, in the reference's look. The strength scales the settings' gamma."""
        content = checked(content, "content")
        if amounts.none:
            return content.expand(paired_count(content=content, reference=reference), -1, -1, -1).clone()
        settings = replace(settings, gamma=settings.gamma * amounts.strength)
        styled = self.generate(
            content, reference, settings, content_mask=content_mask, reference_mask=reference_mask, progress=progress
        )
        return finish(content, styled, replace(amounts, strength=1.0), content_mask)

    @torch.inference_mode()
    def generate(
        self,
        content: Tensor,
        reference: Tensor,
        settings: Settings = DEFAULTS,
        *,
        content_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        progress: Progress | None = None,
    ) -> Tensor:
        """The decoded picture at the working size, on the content's device."""
        content, reference = checked(content, "content"), checked(reference, "reference")
        count = paired_count(
            content=content, reference=reference, content_mask=content_mask, reference_mask=reference_mask
        )
        check_lends(reference_mask)
        schedule = ddim.Schedule.build(
            self.networks.sigmas, settings.inversion_steps, settings.sampling_steps, "authors"
        )
        done, total = counter(1), count * (len(schedule.up) + len(schedule.down) + 1)

        def tick(*_: object) -> None:
            if progress:
                progress(next(done), total)

        text = self.networks.text(settings.prompt)
        results = []
        for index in range(count):
            ours = self._seen(item(content, index), text, settings)
            tick()
            theirs = self._seen(item(reference, index), text, settings)
            warped = warp(
                Side(ours.image, ours.features, item(content_mask, index)),
                Side(theirs.image, theirs.features, item(reference_mask, index)),
                settings.temperature,
            ).image
            tick()
            results.append(self._sample(ours, theirs, warped, text, schedule, settings, tick).to(content.device))
            tick()
        return torch.cat(results)

    def _seen(self, image: Tensor, text: Tensor, settings: Settings) -> _Seen:
        networks = self.networks
        image = to_working_size(image, settings.size).to(networks.device)

        def see() -> _Seen:
            latent, hidden = networks.encode(image), self._clip_hidden(image, settings)
            return _Seen(image, latent, hidden, networks.features(latent, text, networks.semantic(hidden)))

        return self._pictures.get((digest(image), settings.prompt, settings.framing), see)

    def _sample(
        self,
        content: _Seen,
        reference: _Seen,
        warped: Tensor,
        text: Tensor,
        schedule: ddim.Schedule,
        settings: Settings,
        tick: ddim.OnStep,
    ) -> Tensor:
        networks = self.networks
        latents = torch.cat([content.latent, networks.encode(warped)])
        noisy = ddim.invert(networks.denoiser(text), latents, schedule, tick)
        x = initial_latent(
            noisy[:1], noisy[1:], settings.gamma, settings.latent_method, settings.wavelet, settings.levels
        )
        hidden = reference.clip_hidden if settings.unwarped_style else self._clip_hidden(warped, settings)
        style = replace(networks.style(hidden, content.clip_hidden, settings.gamma), strength=settings.style_strength)
        denoise = networks.denoiser(text, style, haar_hint(content.image), settings.control_strength)
        return networks.decode(ddim.sample(denoise, x, schedule.down, tick) / ddim.scale(schedule.down[-1]))

    def _clip_hidden(self, image: Tensor, settings: Settings) -> Tensor:
        side = self.networks.clip_vision.config.image_size
        return self.networks.clip_hidden(clip_pixels(image, side, settings.framing))
