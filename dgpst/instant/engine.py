"""The instant engine: DGPST's idea of matching before transferring, on DINOv2 and without diffusion."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, UnusableModelError
from ..files.given import ImageLike, as_image, name_of
from ..imaging.finish import shrunken
from ..imaging.images import bounded, no_larger, size_of
from ..memo import Memo, digest
from ..models.devices import chosen_device
from ..regions.choice import Choice, Names, check_person
from ..regions.finder import RegionFinder
from ..regions.head import PIXELS_PER_CELL
from ..regions.people import People, figure_of
from ..regions.sam import Sam
from ..regions.seen import Seen
from ..settings import (
    DINOV2,
    FULL,
    SAM2,
    SIZE,
    Amounts,
    Precision,
    Progress,
    Take,
    check_size,
)
from .look import Look
from .policy import PartAmounts
from .portrait import Portrait, check_regions
from .selection import check_present, each_selected
from .transfer import Transfer

SMALLEST_CELL, LARGEST_CELL, LARGEST_SIZE = 4, 40, 2048
"""A larger size would add only time and memory: the finish follows finer edges."""


class InstantEngine:
    """Load it once and call it for each pair. It remembers the last few pictures that it analysed."""

    def __init__(self, finder: RegionFinder, sam: Callable[[], Sam] | None = None) -> None:
        """`sam` gives SAM 2 on its device. It is called only when one person of a group is chosen."""
        self.finder = finder
        self._sam = sam or cache(partial(_sam_beside, finder, SAM2))
        self._seen: Memo[Seen] = Memo(2)
        self._portraits: Memo[Portrait] = Memo(4)
        self._outlines: Memo[People] = Memo(2)

    @classmethod
    def load(
        cls,
        dinov2: str | Path = DINOV2,
        precision: Precision = "auto",
        device: str | torch.device | None = None,
        sam2: str | Path = SAM2,
    ) -> "InstantEngine":
        """`dinov2` and `sam2` are each a name on the hub, fetched on first use, or a folder that holds that model."""
        device = chosen_device(device)
        finder = RegionFinder.load(device, dinov2, precision).to(device)
        return cls(finder, cache(partial(_sam_beside, finder, sam2)))

    @property
    def fingerprint(self) -> object:
        """Differs between engines whose pictures would."""
        dino = self.finder.dino
        return digest(next(dino.parameters()).float()), dino.dtype

    @torch.inference_mode()
    def analyse(self, image: ImageLike, size: int = SIZE, regions: Tensor | None = None) -> Portrait:
        """One picture. `regions` replaces those that the engine would find itself."""
        check_size(size)
        check_regions(regions)
        image = as_image(image, "picture")
        if len(image) > 1:
            raise InputError(f"This is a batch of {len(image)}; analyse one picture at a time.")
        short = min(size_of(image))
        size = LARGEST_SIZE if (size or short) > LARGEST_SIZE else size
        image = _for_networks(image, size or short)
        key = digest(image)

        def analyse() -> Portrait:
            seen = self._seen.get(key, lambda: self.finder(image))
            zoom = seen.regions.shape[-1] / seen.features.shape[-1] / PIXELS_PER_CELL
            # Colour is solved at half the working size; the finish brings back the rest.
            cell = min(size * zoom or short, 2 * short) / 2 / max(16, min(size_of(seen.features)))
            cell = min(max(SMALLEST_CELL, round(cell)), LARGEST_CELL)
            return Portrait.of(image, seen, regions, cell, cell / PIXELS_PER_CELL / zoom)

        return self._portraits.get((key, size, digest(regions)), analyse)

    @torch.inference_mode()
    def outlined(self, portrait: Portrait, image: Tensor) -> Portrait:
        """The analysis of this picture of a group, with exact borders between its people."""

        def outline() -> People:
            try:
                sam = self._sam()
            except InputError as error:
                raise UnusableModelError(f"One person of a group is told from the next by SAM 2. {error}") from error
            return sam(_for_networks(image, SIZE), portrait.people, portrait.regions)

        key = digest(portrait.image), digest(portrait.people.territories), tuple(portrait.people.faces)
        return replace(portrait, people=self._outlines.get(key, outline))

    @torch.inference_mode()
    def lender(
        self,
        reference: ImageLike | Portrait,
        person: int | None = None,
        mask: Tensor | None = None,
        size: int = SIZE,
        regions: Tensor | None = None,
        name: str = "the reference",
    ) -> Portrait:
        """One reference, with only the people who lend: this person, or those under the mask, or else the largest."""
        check_person("reference person", person)
        image = reference.image if isinstance(reference, Portrait) else as_image(reference, "reference")
        portrait = reference if isinstance(reference, Portrait) else self.analyse(image, size, regions)
        if person is None:
            return portrait if mask is not None and mask.min() < 1 else portrait.largest()
        name = name_of(reference, name)
        check_present(portrait, person, name)
        if portrait.people.several:
            portrait = self.outlined(portrait, image).alone(person)
        if mask is not None and not (figure_of(portrait.regions) * portrait.visible(mask) > 0.5).any():
            raise InputError(
                f"The reference mask covers nothing of person {person} in {name}; leave out one of the two."
            )
        return portrait

    def mask(
        self,
        image: ImageLike,
        only: Names = None,
        *,
        person: int | None = None,
        feather: int = 0,
        grow: int = 0,
        steady: bool = False,
        regions: Tensor | None = None,
    ) -> Tensor:
        """A soft mask of these parts of this person, (batch, 1, height, width). By default it is all of everyone."""
        choice = Choice.of(only, person, feather, grow)
        return torch.cat([one.mask for one in each_selected(self, image, choice, regions, steady)])

    def preview(self, image: ImageLike, *, person: int | None = None, regions: Tensor | None = None) -> Tensor:
        """Each part in its own colour, and each person's number. With any `person`, their borders are exact."""
        found = each_selected(self, image, Choice.of(None, person), regions)
        return torch.cat([one.preview(bounded(size_of(one.image))) for one in found])

    def transfer(
        self,
        content: ImageLike,
        reference: ImageLike | Portrait | Look,
        amounts: Amounts = FULL,
        *,
        keep_complexion: bool = False,
        size: int = SIZE,
        steady: bool = False,
        content_mask: ImageLike | None = None,
        reference_mask: ImageLike | None = None,
        content_regions: Tensor | None = None,
        reference_regions: Tensor | None = None,
        progress: Progress | None = None,
        only: Names = None,
        person: int | None = None,
        reference_person: int | None = None,
        take: Take = "all",
        part_amounts: PartAmounts = None,
    ) -> Tensor:
        """The content at its own size, in the reference's look. With `steady`, the batch is a video.

        The reference may be a look or its file. It may also be what `analyse` gave, unless `amounts` has a medium.
        """
        ready = Transfer(
            self,
            reference,
            amounts,
            keep_complexion=keep_complexion,
            size=size,
            reference_mask=reference_mask,
            reference_regions=reference_regions,
            only=only,
            person=person,
            reference_person=reference_person,
            take=take,
            part_amounts=part_amounts,
        )
        return ready.styled(content, content_mask, content_regions, steady, progress).pixels


def _for_networks(image: Tensor, short_side: int) -> Tensor:
    """Twice the working size leaves small faces enough pixels for their closer pass."""
    return shrunken(image, no_larger(size_of(image), 2 * max(short_side, SIZE)))


def _sam_beside(finder: RegionFinder, source: str | Path) -> Sam:
    return Sam.load(source, finder.dino.dtype).to(finder.dino.device)
