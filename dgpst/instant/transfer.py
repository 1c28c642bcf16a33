"""One look with its settings, ready for any number of pictures or for a clip."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..errors import InputError
from ..files.given import ImageLike, as_image, as_mask, name_of
from ..imaging.finish import carry, change_into, empty_results, part_way, shrunken
from ..imaging.images import Size, bounded, check_selected, is_selected, item, paired_count, product, scaled, size_of
from ..imaging.marks import Marks
from ..regions.choice import Choice, Names
from ..regions.people import figure_of
from ..settings import FULL, SIZE, Amounts, Progress, Take, check_kind, check_progress, check_size
from . import solve
from .lender import Lender, Lenders
from .look import Look, as_look
from .medium.repaint import Repainting
from .painted import Painted
from .policy import PartAmounts, Taking
from .portrait import Portrait, check_regions
from .selection import Analyst, Selector, nothing_in_common
from .steady.clip import steadied
from .steady.shots import Footage, footage_of


class Seer(Analyst, Protocol):
    def lender(
        self,
        reference: Tensor | Portrait,
        person: int | None,
        mask: Tensor | None,
        size: int,
        regions: Tensor | None,
        name: str,
    ) -> Portrait: ...


class Styled(NamedTuple):
    pixels: Tensor
    seen: Portrait | None = None
    """The analysis of its last picture, if one was made."""


def taken_from(look: Look, taking: Taking) -> Taking:
    """As much of it as the look lends."""
    shares = look.shares()
    taking = taking.times({name: sum(one[name] for one in shares) for name in shares[0]})
    if not any(taking.amounts.values()):
        raise InputError("The look lends none of what is to be taken, so nothing would change.")
    return taking


class Transfer:
    """`InstantEngine.transfer` says what the settings mean."""

    def __init__(
        self,
        engine: Seer,
        reference: ImageLike | Portrait | Look,
        amounts: Amounts = FULL,
        *,
        keep_complexion: bool = False,
        size: int = SIZE,
        reference_mask: ImageLike | None = None,
        reference_regions: Tensor | None = None,
        only: Names = None,
        person: int | None = None,
        reference_person: int | None = None,
        take: Take = "all",
        part_amounts: PartAmounts = None,
    ) -> None:
        check_kind("amounts", amounts, Amounts)
        check_size(size)
        self.engine, self.amounts, self.size, self.choice = engine, amounts, size, Choice.of(only, person)
        self.taking = Taking.of(take, part_amounts, keep_complexion, amounts.medium)
        analysis = reference if isinstance(reference, Portrait) else None
        if amounts.medium and analysis:
            raise InputError("The medium is made of the reference's own pixels; give the picture, not its analysis.")
        if look := as_look(reference, reference_mask, reference_person, reference_regions):
            looks = [look]
        else:
            pixels = reference.image if isinstance(reference, Portrait) else reference
            looks = Look.each(pixels, reference_mask, reference_person, reference_regions)  # pyright: ignore[reportArgumentType]
        shares, self.taking = looks[0].shares(), taken_from(looks[0], self.taking)
        self.count = len(looks)

        @lru_cache(maxsize=1)
        def lenders(index: int) -> Lenders:
            each = [
                Lender(
                    engine.lender(analysis or one.pixels, one.person, one.mask, size, one.regions, one.name),
                    one.mask,
                    one.pixels if amounts.medium else None,
                )
                for one in looks[index].references
            ]
            return Lenders(each, shares)

        self.lenders: Callable[[int], Lenders] = lenders

    @torch.inference_mode()
    def analysed(self) -> "Transfer":
        """For many pictures: a bad reference is refused now, and a large one's pixels are let go."""
        if self.count > 1:
            raise InputError(f"This takes one look, and the reference is a batch of {self.count}; make a look of it.")
        only = self.lenders(0)
        self.lenders = lambda _: only
        return self

    def at(self, strength: float | None) -> "Transfer":
        """The same, with the look analysed already."""
        other = copy(self)
        other.amounts = self.amounts if strength is None else replace(self.amounts, strength=strength)
        return other

    @torch.inference_mode()
    def styled(
        self,
        content: ImageLike,
        content_mask: ImageLike | None = None,
        content_regions: Tensor | None = None,
        steady: bool = False,
        progress: Progress | None = None,
    ) -> Styled:
        check_progress(progress)
        check_regions(content_regions)
        name, images, mask = (
            name_of(content, "the content"),
            as_image(content, "content"),
            as_mask(content_mask, "content mask"),
        )
        count = paired_count(
            content=images, reference=torch.empty(self.count), content_mask=mask, content_regions=content_regions
        )
        check_selected(images, mask)
        results = empty_results(images, count)
        if self.amounts.none:
            return Styled(results.copy_(images))
        is_video, frames = steady and len(images) > 1, [item(images, index) for index in range(count)]
        run = _Run(self, name, count, is_video, mask, content_regions)
        if is_video:
            # What is given for each frame holds for that frame alone.
            each = self.count > 1 or any(x is not None and len(x) > 1 for x in (mask, content_regions))
            painted = steadied(footage_of(frames), run.paint, progress, each)
        else:
            painted = ((frame, run.paint(index, frame, solve.Memory()).alone()) for index, frame in enumerate(frames))
        for index, (frame, one) in enumerate(painted):
            run.finish(frame, one, results[index : index + 1])
            if progress and not is_video:
                progress(index + 1, count)
        run.check()
        return Styled(results, run.seen)

    @torch.inference_mode()
    def clip(
        self, footage: Footage, name: str, mask: Tensor | None = None, progress: Progress | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each frame and its result, holding only a few at a time."""
        if self.amounts.none:
            yield from ((frame := read(None), frame) for read in footage())
            return
        run = _Run(self, name, 2, True, mask, None)
        for frame, one in steadied(footage, run.paint, progress):
            run.finish(frame, one, result := empty_results(frame, 1))
            yield frame, result
        run.check()


class _Run:
    """One batch or clip. What none of its pictures showed is reported at the end."""

    def __init__(
        self, transfer: Transfer, name: str, count: int, is_video: bool, mask: Tensor | None, regions: Tensor | None
    ) -> None:
        self._transfer, self._name, self._mask, self._regions = transfer, name, mask, regions
        self._select = Selector(lambda: transfer.engine, transfer.choice, name, count, is_video, transfer.size)
        self._lent: dict[str, bool] = {}
        self._selects = not transfer.choice.limits
        self.seen: Portrait | None = None

    def paint(self, index: int, frame: Tensor, memory: solve.Memory) -> Painted:
        transfer, mask = self._transfer, item(self._mask, index)
        lenders, regions, ours = transfer.lenders(index % transfer.count), item(self._regions, index), None
        if transfer.choice.limits:
            selected = self._select(index, frame, regions)
            ours, mask = selected.portrait, product(mask, selected.mask, size=size_of(frame))
            self._selects = self._selects or is_selected(frame, mask)
        ours = self.seen = ours or transfer.engine.analyse(frame, transfer.size, regions)
        small, cover = shrunken(frame, _painting_size(frame, ours)).to(ours.lab).contiguous(), figure_of(ours.regions)
        styled, lent = solve.styled(small, ours, lenders, transfer.taking, mask, memory)
        self._lent.update({part: has or self._lent.get(part, False) for part, has in lent.items()})
        amounts = transfer.amounts
        repaint = partial(self._marks, small, size_of(frame), ours, lenders, styled) if amounts.medium else None
        change = change_into(small, styled, amounts, None, cover)
        return Painted(small, change, cover, mask, transfer.choice.limits, bool(ours.faces), repaint)

    def finish(self, frame: Tensor, painted: Painted, result: Tensor) -> None:
        carry(painted.map_for(size_of(frame)), frame, painted.mask, result)
        if painted.marks:
            painted.marks.lay_on(result, frame, self._transfer.amounts, painted.mask)
        painted.keep_bars(frame, result)

    def check(self) -> None:
        transfer, lent = self._transfer, self._lent
        self._select.report(must_select=True)
        if not self._selects:
            raise nothing_in_common()
        # A transfer that is about some parts only would otherwise leave them as they were.
        if transfer.amounts.medium or (self._mask is None and not transfer.choice.limits and transfer.taking["grade"]):
            return
        if lent and not any(lent.values()):
            raise InputError(
                f"The reference shows no {' or '.join(lent)} to take colours from; "
                "choose another, or mask an area on both pictures to take its colour from there."
            )
        if not lent and not transfer.taking["grade"]:
            wanted = " or ".join(part for part, amount in transfer.taking.amounts.items() if amount)
            raise InputError(
                f"No {wanted} could be found in what is selected of {self._name}, so nothing would change."
            )

    def _marks(self, small: Tensor, size: Size, ours: Portrait, lenders: Lenders, styled: Tensor) -> Marks:
        """Those of the reference that lends most."""
        amounts, taking = self._transfer.amounts, self._transfer.taking
        lender, shares = max(zip(lenders.each, lenders.shares, strict=True), key=lambda one: sum(one[1].values()))
        styled = part_way(small, styled, replace(amounts, strength=1), figure_of(ours.regions))
        return Repainting.of(styled, size, ours, lender, taking.times(shares), amounts).marks()


def _painting_size(image: Tensor, portrait: Portrait) -> Size:
    """Twice the size of the regions, or its own if that is not much more."""
    size, scale = size_of(image), 2 * (portrait.lab[0, 0].numel() / image[0, 0].numel()) ** 0.5
    return bounded(size if scale > 0.8 else scaled(size, scale))
