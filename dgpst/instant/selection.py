"""Finds the chosen parts and person in each picture of a batch, for the command, the nodes and the API alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from ..errors import InputError, note
from ..files.given import ImageLike, as_image, name_of
from ..imaging.edges import feathered, grown
from ..imaging.images import Size, item, paired_count, size_of
from ..regions.choice import Choice
from ..regions.faces import patches_of_face, with_features
from ..regions.following import Follower
from ..regions.masks import has_part, mask_of
from ..regions.parts import FINER
from ..regions.preview import preview
from ..settings import SIZE
from .portrait import Portrait, check_regions


class Analyst(Protocol):
    """The instant engine's part in this."""

    def analyse(self, image: Tensor, size: int, regions: Tensor | None) -> Portrait: ...
    def outlined(self, portrait: Portrait, image: Tensor) -> Portrait: ...


@dataclass(frozen=True)
class Selected:
    image: Tensor
    regions: Tensor
    portrait: Portrait | None
    """None where the regions were given, and say all that is needed."""
    choice: Choice | None
    """None in a frame that lacks the chosen person."""
    territory: Tensor | None = None

    @cached_property
    def mask(self) -> Tensor:
        if self.choice is None:
            return self.image.new_zeros(1, 1, *size_of(self.image))
        finer = self.portrait and self.portrait.finer
        mask = mask_of(self.regions, self.choice.parts, self.image, finer, self.territory)
        return feathered(grown(mask, self.choice.grow), self.choice.feather)

    def preview(self, size: Size) -> Tensor:
        seen = self.portrait
        return preview(self.image, self.regions, size, seen and seen.finer, seen and seen.people)


class Selector:
    """Call it with each picture in turn, and then `report`. With `steady`, they are the frames of a video."""

    def __init__(
        self, engine: Callable[[], Analyst], choice: Choice, name: str, count: int, steady: bool, size: int = SIZE
    ) -> None:
        self._engine, self._choice, self._name, self._count, self._size = engine, choice, name, count, size
        self._follower = Follower() if steady and count > 1 and choice.person else None
        self._absent = list(choice.only)
        self._frames = self._frames_with_person = self._most_people = 0

    def __call__(self, index: int, image: Tensor, regions: Tensor | None) -> Selected:
        choice, portrait, territory = self._choice, None, None
        if regions is None or choice.person or FINER.keys() & choice.only or _is_group(regions):
            portrait = self._engine().analyse(image, self._size, regions)
            regions = portrait.regions if regions is None else regions
        if portrait and choice.person:
            portrait, is_there = self._with_person(portrait, choice.person, index)
            if not is_there:
                return Selected(image, regions, portrait, None)
            if portrait.people.several:
                portrait = self._engine().outlined(portrait, image)
                territory = portrait.people.territory(choice.person)
        finer = portrait and portrait.finer
        self._absent = [part for part in self._absent if not has_part(regions, part, finer, territory)]
        return Selected(image, regions, portrait, choice, territory)

    def report(self, must_select: bool) -> None:
        """What no picture showed. For a transfer, which `must_select`, it is an error if that is everything."""
        person, missed = self._choice.person, self._frames - self._frames_with_person
        if person and self._follower and missed == self._frames:
            raise _no_such_person(person, self._most_people, f"the frames of {self._name}")
        if person and self._follower and missed:
            note(
                f"Person {person} was not found in {missed} of {self._frames} frames searched; those stay as they are."
            )
        if self._absent:
            message = (
                f"No {' or '.join(self._absent)} could be found {f'on person {person} ' * bool(person)}in {self._name}"
            )
            if must_select and len(self._absent) == len(self._choice.only):
                raise InputError(f"{message}; choose other parts, or give a mask.")
            note(f"{message}.")

    def _with_person(self, portrait: Portrait, person: int, index: int) -> tuple[Portrait, bool]:
        if self._follower is None:
            check_present(portrait, person, self._name if self._count == 1 else f"{self._name} (item {index + 1})")
            return portrait, True
        portrait = portrait.with_faces(self._follower.numbered(portrait.faces, portrait.regions))
        # A figure without a face can be told only where there has been nobody else.
        numbers = portrait.numbers if portrait.faces or self._follower.count < 2 else []
        self._most_people = max([self._most_people, *numbers])
        self._frames += 1
        self._frames_with_person += person in numbers
        return portrait, person in numbers


@torch.inference_mode()
def each_selected(
    engine: Analyst,
    given: ImageLike,
    choice: Choice,
    regions: Tensor | None,
    steady: bool = False,
    must_select: bool = False,
) -> Iterator[Selected]:
    check_regions(regions)
    images = as_image(given, "picture")
    count = paired_count(image=images, regions=regions)
    select = Selector(lambda: engine, choice, name_of(given, "the picture"), count, steady)
    yield from (select(index, item(images, index), item(regions, index)) for index in range(count))
    select.report(must_select)


def nothing_in_common() -> InputError:
    return InputError(
        "The mask covers none of the chosen parts or person, so nothing would change; leave out one of the two."
    )


def check_present(portrait: Portrait, person: int, name: str) -> None:
    if person not in (numbers := portrait.numbers):
        raise _no_such_person(person, len(numbers), name)


def _no_such_person(person: int, count: int, name: str) -> InputError:
    found = {0: "nobody was found; use a mask instead", 1: "1 person was found, whose number is 1"}
    usual = f"{count} people were found, numbered 1 to {count} from the left"
    return InputError(f"There is no person {person} in {name}: {found.get(count, usual)}.")


def _is_group(regions: Tensor) -> bool:
    return len(with_features(patches_of_face(regions), regions)) > 1
