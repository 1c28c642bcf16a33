"""The instant engine: DGPST's idea of matching before transferring, on DINOv2 and without diffusion."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, UnusableModelError
from ..files.given import ImageLike, as_image, as_pair, name_of
from ..imaging.bars import without_bars
from ..imaging.finish import carry, empty_results, part_way
from ..imaging.images import bounded, hide, is_selected, item, paired_count, product, resample, scaled, size_of
from ..imaging.marks import Marks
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
    PAINTED_FIT,
    SAM2,
    SIZE,
    Amounts,
    Precision,
    Progress,
    Take,
    check_kind,
    check_progress,
    check_size,
)
from . import solve
from .lender import Lender
from .medium.repaint import Repainting
from .policy import PartAmounts, Taking
from .portrait import Portrait, check_regions
from .selection import Selector, check_present, each_selected, nothing_in_common
from .steady import Repaint, one_by_one, steadied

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
    ) -> Portrait:
        """One reference, with only the people who lend: this person, or those under the mask, or else the largest."""
        check_person("reference person", person)
        image = reference.image if isinstance(reference, Portrait) else as_image(reference, "reference")
        portrait = reference if isinstance(reference, Portrait) else self.analyse(image, size, regions)
        if person is None:
            return portrait if mask is not None and mask.min() < 1 else portrait.largest()
        name = name_of(reference, "the reference")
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

    @torch.inference_mode()
    def transfer(
        self,
        content: ImageLike,
        reference: ImageLike | Portrait,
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

        The reference may be what `analyse` gave, which spares holding its pixels, unless `amounts` has a medium.
        """
        check_kind("amounts", amounts, Amounts)
        check_progress(progress)
        taking = Taking.of(take, part_amounts, keep_complexion, amounts.medium)
        check_regions(content_regions, reference_regions)
        choice, name = Choice.of(only, person), name_of(content, "the content")
        check_person("reference person", reference_person)
        if amounts.medium and isinstance(reference, Portrait):
            raise InputError("The medium is made of the reference's own pixels; give the picture, not its analysis.")
        pixels = reference.image if isinstance(reference, Portrait) else reference
        content, references, mask, lends, _ = as_pair(content, pixels, content_mask, reference_mask)
        batches = {"content": content, "reference": references, "content_mask": mask, "reference_mask": lends}
        count = paired_count(**batches, content_regions=content_regions, reference_regions=reference_regions)
        if amounts.none:
            return empty_results(content, count).copy_(content)

        @lru_cache(maxsize=1)
        def lender(index: int) -> Lender:
            one = reference if isinstance(reference, Portrait) else item(references, index)
            shown = item(lends, index)
            return Lender(self.lender(one, reference_person, shown, size, item(reference_regions, index)), shown)

        lenders = paired_count(reference=references, mask=lends, regions=reference_regions)
        is_video = steady and len(content) > 1
        select = Selector(lambda: self, choice, name, count, is_video, size)
        lent: dict[str, bool] = {}
        chosen: dict[int, Tensor | None] = {}
        covers: dict[int, Tensor] = {}

        def style(index: int, frame: Tensor) -> tuple[Tensor, Tensor, Repaint | None]:
            theirs, ours, regions = lender(index % lenders), None, item(content_regions, index)
            if choice.limits:
                selected = select(index, frame, regions)
                ours, chosen[index] = selected.portrait, product(item(mask, index), selected.mask, size=size_of(frame))
            ours, here = ours or self.analyse(frame, size, regions), chosen.get(index, item(mask, index))
            small, covers[index] = _for_painting(frame, ours), figure_of(ours.regions)
            styled, found = solve.styled(small, ours, theirs, taking, here)
            lent.update({part: has or lent.get(part, False) for part, has in found.items()})

            def repaint(styled: Tensor) -> Marks:
                styled = part_way(small, styled, replace(amounts, strength=1), covers[index])
                pair = ours, item(references, index), theirs
                return Repainting.of(styled, size_of(frame), *pair, taking, amounts).marks()

            return small, styled, repaint if amounts.medium else None

        frames = [item(content, index) for index in range(count)]
        results, selects = empty_results(content, count), not choice.limits
        for index, (small, styled, marks) in enumerate((steadied if is_video else one_by_one)(frames, style)):
            selects = selects or ((here := chosen.get(index)) is not None and is_selected(frames[index], here))
            here = chosen.pop(index, item(mask, index))
            result = results[index : index + 1]
            carry(frames[index], small, styled, amounts, here, PAINTED_FIT, result, covers.pop(index, None))
            if marks:
                marks.lay_on(result, frames[index], amounts, here)
            if progress:
                progress(index + 1, count)
        select.report(must_select=True)
        if not selects:
            raise nothing_in_common()
        if not amounts.medium and (mask is not None or choice.limits or not taking["grade"]):
            _check_lent(lent, taking, name)
        return results


def _check_lent(lent: dict[str, bool], taking: Taking, name: str) -> None:
    """For a transfer that is about some parts only, and would otherwise leave them as they were."""
    if lent and not any(lent.values()):
        raise InputError(
            f"The reference shows no {' or '.join(lent)} to take colours from; "
            "choose another, or mask an area on both pictures to take its colour from there."
        )
    if not lent and not taking["grade"]:
        wanted = " or ".join(part for part, amount in taking.amounts.items() if amount)
        raise InputError(f"No {wanted} could be found in what is selected of {name}, so nothing would change.")


def _for_networks(image: Tensor, short_side: int) -> Tensor:
    """Twice the working size leaves small faces enough pixels for their closer pass."""
    smaller = scaled(size_of(image), min(1, 2 * max(short_side, SIZE) / min(size_of(image))))
    return resample(hide(without_bars(image)), smaller)


def _for_painting(image: Tensor, portrait: Portrait) -> Tensor:
    """At twice the size of the regions, or at its own if that is not much more."""
    size, scale = size_of(image), 2 * (portrait.lab[0, 0].numel() / image[0, 0].numel()) ** 0.5
    size = size if scale > 0.8 else scaled(size, scale)
    return resample(hide(without_bars(image)), bounded(size)).to(portrait.lab).contiguous()


def _sam_beside(finder: RegionFinder, source: str | Path) -> Sam:
    network = finder.dino.network
    return Sam.load(source, network.dtype).to(network.device)
