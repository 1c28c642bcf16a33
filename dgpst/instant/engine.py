"""The instant engine: DGPST's idea of matching before transferring, on DINOv2 and without diffusion."""

from pathlib import Path

import torch
from torch import Tensor

from ..imaging.finish import carry, empty_results
from ..imaging.images import check_lends, check_size, checked, hide, item, paired_count, resample, scaled, size_of
from ..memo import Memo, digest
from ..models.devices import best_device
from ..regions.finder import RegionFinder
from ..regions.head import PIXELS_PER_CELL
from ..settings import DINOV2, FULL, INSTANT_FIT, SIZE, Amounts, Precision, Progress
from . import solve
from .portrait import Portrait
from .steady import steadied

SMALLEST_CELL = 4


class InstantEngine:
    """Load it once and call it for each pair. It remembers the last few pictures that it analysed."""

    def __init__(self, finder: RegionFinder) -> None:
        self.finder = finder
        self._portraits: Memo[Portrait] = Memo(4)

    @classmethod
    def load(
        cls, dinov2: str | Path = DINOV2, precision: Precision = "auto", device: str | torch.device | None = None
    ) -> "InstantEngine":
        """`dinov2` is DINOv2-small's name on the hub, fetched on first use, or a folder that holds it."""
        device = torch.device(device) if device else best_device()
        return cls(RegionFinder.load(device, dinov2, precision).to(device))

    @torch.inference_mode()
    def analyse(self, image: Tensor, size: int = SIZE, regions: Tensor | None = None) -> Portrait:
        """One picture. `regions` replaces those that the engine would find itself."""
        check_size(size)
        short = min(size_of(image))
        # Twice the working size leaves small faces enough pixels for their closer pass.
        image = resample(hide(image), scaled(size_of(image), min(1, 2 * max(size or short, SIZE) / short)))

        def analyse() -> Portrait:
            features, found = self.finder(image)
            zoom = found.shape[-1] / features.shape[-1] / PIXELS_PER_CELL
            # Colour is solved at half the working size; the finish brings back the rest.
            cell = min(size * zoom or short, 2 * short) / 2 / max(16, min(size_of(features)))
            cell = max(SMALLEST_CELL, round(cell))
            chosen = found if regions is None else regions
            return Portrait.of(image, features, chosen, cell, cell / PIXELS_PER_CELL / zoom)

        return self._portraits.get((digest(image), size, digest(regions)), analyse)

    @torch.inference_mode()
    def transfer(
        self,
        content: Tensor,
        reference: Tensor | Portrait,
        amounts: Amounts = FULL,
        *,
        keep_complexion: bool = False,
        size: int = SIZE,
        steady: bool = False,
        content_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        content_regions: Tensor | None = None,
        reference_regions: Tensor | None = None,
        progress: Progress | None = None,
    ) -> Tensor:
        """The content at its own size, in the reference's look. With `steady`, the batch is a video.

        The reference may be what `analyse` gave, which spares holding its pixels.
        """
        content = checked(content, "content")
        reference = checked(reference, "reference") if isinstance(reference, Tensor) else reference
        count = paired_count(
            content=content,
            reference=reference if isinstance(reference, Tensor) else None,
            content_mask=content_mask,
            reference_mask=reference_mask,
            content_regions=content_regions,
            reference_regions=reference_regions,
        )
        check_lends(reference_mask)
        if amounts.none:
            return content.expand(count, -1, -1, -1).clone()
        if isinstance(reference, Tensor) and paired_count(reference=reference, regions=reference_regions) == 1:
            reference = self.analyse(reference, size, reference_regions)

        def style(index: int, frame: Tensor) -> tuple[Tensor, Tensor]:
            ours = self.analyse(frame, size, item(content_regions, index))
            theirs = reference
            if isinstance(theirs, Tensor):
                theirs = self.analyse(item(theirs, index), size, item(reference_regions, index))
            masks = item(content_mask, index), item(reference_mask, index)
            return ours.image, solve.styled(ours, theirs, keep_complexion, *masks)

        frames = [item(content, index) for index in range(count)]
        results = empty_results(content, count)
        pairs = steadied(frames, style) if steady and len(content) > 1 else map(style, range(count), frames)
        for index, (small, styled) in enumerate(pairs):
            mask, result = item(content_mask, index), results[index : index + 1]
            carry(frames[index], small, styled, amounts, mask, INSTANT_FIT, result)
            if progress:
                progress(index + 1, count)
        return results
