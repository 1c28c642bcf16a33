"""The paper's method from two pictures to one. `workflows/dgpst_paper.json` wires the same steps."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count as counter
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from ..diffusion import ddim
from ..diffusion.latent_init import initial_latent
from ..diffusion.warp import Side, warp
from ..diffusion.wavelet import haar_hint
from ..errors import finite
from ..files.given import ImageLike, as_image, as_mask, as_pair
from ..imaging.images import item, to_working_size
from ..imaging.images import only as masked
from ..instant.engine import InstantEngine
from ..instant.lending import on_largest
from ..instant.look import Look, as_look
from ..instant.portrait import Portrait
from ..memo import Memo, digest
from ..models.devices import chosen_device
from ..regions.choice import Choice, Names, check_person
from ..regions.close_up import CloseUp
from ..settings import DEFAULTS, FULL, Amounts, Precision, Progress, Settings, check_kind, check_progress
from .limits import content_limit, reference_limit
from .loading import load_networks
from .networks import Networks
from .tuning import tuned


@dataclass(frozen=True)
class _Seen:
    """A picture at the working size, and what the networks make of it alone."""

    image: Tensor
    latent: Tensor
    clip_hidden: Tensor
    features: Tensor
    inverted: dict[Hashable, Tensor] = field(default_factory=dict)
    """Filled when it serves as content, so that a new reference does not invert it again."""


def _warped(
    content: _Seen, reference: _Seen, settings: Settings, mask: Tensor | None = None, lends: Tensor | None = None
) -> Tensor:
    ours, theirs = Side(content.image, content.features, mask), Side(reference.image, reference.features, lends)
    return warp(ours, theirs, settings.temperature).image


def _unpacked(
    reference: ImageLike | Look, mask: ImageLike | None, person: int | None
) -> tuple[ImageLike, ImageLike | None, int | None]:
    """The same three, from a look if that is what was given."""
    if look := as_look(reference, mask, person):
        one = look.only_reference()
        return one.pixels, one.mask, one.person
    return cast(ImageLike, reference), mask, person


class DiffusionEngine:
    """The full method. Load it once and call it for each pair. Threads that share it take turns."""

    def __init__(self, networks: Networks) -> None:
        self.networks = networks
        self._pictures: Memo[_Seen] = Memo(3)
        self._texts: Memo[Tensor] = Memo(1)
        # Hooks, offloaded weights and recorded kernels belong to one run at a time.
        self._turn = threading.RLock()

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
        """`checkpoint` is an SD 1.5 file, diffusers folder or hub id; `weights` is a folder of DGPST's."""
        device = chosen_device(device)
        config = Path(sd_config) if sd_config else None
        # On a CPU, the two encoders would be a third of the memory, and they run only thrice a pair.
        files = checkpoint, Path(clip_vision), Path(weights), config
        networks = load_networks(*files, device, precision, encoders_on_disk=device.type == "cpu")
        return cls(tuned(networks, device))

    def transfer(
        self,
        content: ImageLike,
        reference: ImageLike | Look,
        amounts: Amounts = FULL,
        *,
        settings: Settings = DEFAULTS,
        content_mask: ImageLike | None = None,
        reference_mask: ImageLike | None = None,
        progress: Progress | None = None,
        whole_frame: bool = False,
        analyse: Callable[[Tensor], Portrait] | None = None,
        only: Names = None,
        person: int | None = None,
        reference_person: int | None = None,
    ) -> Tensor:
        """The content at its own size, in the reference's look. The strength scales the settings' gamma.

        Unless `whole_frame` or with a medium, a picture whose faces are small is worked on in a crop around them, and
        a reference lends only its largest person. Faces are found by an instant engine of its own, or by the `analyse`
        of one that is loaded already. Its own also finds the chosen parts and people.
        """
        check_kind("amounts", amounts, Amounts)
        check_kind("settings", settings, Settings)
        choice = Choice.of(only, person)
        check_person("reference person", reference_person)
        reference, reference_mask, reference_person = _unpacked(reference, reference_mask, reference_person)
        content, reference, content_mask, reference_mask, count = as_pair(
            content, reference, content_mask, reference_mask
        )
        if amounts.none:
            return content.expand(count, -1, -1, -1).clone()
        if choice.limits:
            content_mask = content_limit(self._instant, content, content_mask, choice)
        if reference_person:
            reference_mask = reference_limit(self._instant, reference, reference_mask, reference_person)
        settings = replace(settings, gamma=settings.gamma * amounts.strength)
        find = analyse or (lambda image: self._instant.analyse(image))

        ours = theirs = CloseUp()
        if not whole_frame and not amounts.medium:
            ours = CloseUp.of(content, lambda index: find(item(content, index)), content_mask)
            theirs, reference_mask = on_largest(reference, lambda index: find(item(reference, index)), reference_mask)
        masks = {"content_mask": ours.cut(content_mask), "reference_mask": theirs.cut(reference_mask)}
        styled = self.generate(ours.cut(content), theirs.cut(reference), settings, progress=progress, **masks)
        return ours.finish(content, styled, replace(amounts, strength=1.0), content_mask)

    @cached_property
    def _instant(self) -> InstantEngine:
        return InstantEngine.load(device=self.networks.device)

    @torch.inference_mode()
    def generate(
        self,
        content: ImageLike,
        reference: ImageLike | Look,
        settings: Settings = DEFAULTS,
        *,
        content_mask: ImageLike | None = None,
        reference_mask: ImageLike | None = None,
        progress: Progress | None = None,
    ) -> Tensor:
        """The decoded picture at the working size, on the content's device."""
        check_kind("settings", settings, Settings)
        check_progress(progress)
        reference, reference_mask, person = _unpacked(reference, reference_mask, None)
        if person:
            reference_mask = reference_limit(self._instant, reference, as_mask(reference_mask, "mask"), person)
        content, reference, content_mask, reference_mask, count = as_pair(
            content, reference, content_mask, reference_mask
        )
        schedule = ddim.Schedule.build(
            self.networks.sigmas, settings.inversion_steps, settings.sampling_steps, "authors"
        )
        done, total = counter(1), count * (len(schedule.up) + len(schedule.down) + 1)

        def tick(*_: object) -> None:
            if progress:
                progress(next(done), total)

        results = []
        for index in range(count):
            images = [to_working_size(item(batch, index), settings.size) for batch in (content, reference)]
            mask, lends = item(content_mask, index), item(reference_mask, index)
            with self._turn:
                ours, theirs = (self._seen(image, settings) for image in images)
                tick()
                warped = _warped(ours, theirs, settings, mask, lends)
                tick()
                look = masked(theirs.image, lends) if settings.unwarped_style else warped
                results.append(self._sample(ours, warped, look, schedule, settings, tick).to(content.device))
            tick()
        return torch.cat(results)

    @torch.inference_mode()
    def features(self, image: ImageLike, settings: Settings = DEFAULTS) -> Tensor:
        """What the warp matches, for one picture."""
        with self._turn:
            return self._seen(to_working_size(as_image(image, "picture"), settings.size), settings).features

    @torch.inference_mode()
    def warp(self, content: ImageLike, reference: ImageLike, settings: Settings = DEFAULTS) -> Tensor:
        """One reference on one content's layout, at the working size."""
        pair = as_image(content, "content"), as_image(reference, "reference")
        with self._turn:
            ours, theirs = (self._seen(to_working_size(image, settings.size), settings) for image in pair)
        return _warped(ours, theirs, settings).to(pair[0].device)

    def _text(self, settings: Settings) -> Tensor:
        return self._texts.get(settings.prompt, lambda: self.networks.text(settings.prompt))

    def _seen(self, image: Tensor, settings: Settings) -> _Seen:
        networks, text = self.networks, self._text(settings)
        image = image.to(networks.device)

        def see() -> _Seen:
            latent = finite(networks.encode(image, settings.preset), "The VAE's encoder")
            hidden = finite(networks.picture_hidden(image, settings.framing), "CLIP")
            return _Seen(image, latent, hidden, networks.features(latent, text, networks.semantic(hidden)))

        return self._pictures.get((digest(image), settings.prompt, settings.framing, settings.preset), see)

    def _sample(
        self,
        content: _Seen,
        warped: Tensor,
        look: Tensor,
        schedule: ddim.Schedule,
        settings: Settings,
        tick: ddim.OnStep,
    ) -> Tensor:
        networks, text = self.networks, self._text(settings)
        how = settings.inversion_steps, settings.sampling_steps
        latents = [networks.encode(warped, settings.preset), *([] if how in content.inverted else [content.latent])]
        noisy = ddim.invert(networks.denoiser(text), torch.cat(latents), schedule, tick, settings.preset)
        ours = content.inverted.setdefault(how, noisy[1:])
        x = initial_latent(ours, noisy[:1], settings.gamma, settings.latent_method, settings.wavelet, settings.levels)
        hidden = networks.picture_hidden(look, settings.framing)
        style = replace(networks.style(hidden, content.clip_hidden, settings.gamma), strength=settings.style_strength)
        denoise = networks.denoiser(text, style, haar_hint(content.image), settings.control_strength)
        x = ddim.sample(denoise, x, schedule.down, tick, settings.preset)
        return finite(networks.decode(finite(x, "Sampling") / ddim.scale(schedule.down[-1])), "The VAE's decoder")
