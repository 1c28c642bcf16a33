"""Keeps each person's number through the frames of a video."""

from collections.abc import Sequence

from torch import Tensor

from ..imaging.tensors import summed
from .faces import Face, apart
from .parts import FACE, indices
from .people import HEAD_REACH, left_to_right

FURTHEST_MOVE = 1.5
"""From where a face was last seen, in its sides."""
_HEAD = [*FACE, *indices("hair", "hat", "ears")]


class Follower:
    """People are numbered from the left in a shot's first frame. Those who come later take the next numbers."""

    def __init__(self) -> None:
        self._last_seen: dict[int, Face] = {}
        """In heights of the frame, since the regions' size may change."""

    @property
    def count(self) -> int:
        return len(self._last_seen)

    def numbered(self, found: Sequence[Face], regions: Tensor) -> dict[int, Face]:
        """The next frame's faces. One that has turned away still counts while a head is in its place."""
        height = regions.shape[2]
        found = [face.scaled(1 / height) for face in found]
        present, newcomers = self._matched(found)
        if found and not present:
            self._last_seen = {}
        present |= {self.count + place: face for place, face in left_to_right(newcomers).items()}
        self._last_seen |= present
        head = summed(regions, _HEAD)[0, 0]
        for number, face in self._last_seen.items():
            is_free = all(apart(face, other) > 1 for other in present.values())
            if is_free and face.scaled(height).mean_of(head, HEAD_REACH) > 0.5:
                present[number] = face
        return {number: present[number].scaled(height) for number in sorted(present)}

    def numbers_of(self, found: Sequence[Face], regions: Tensor) -> list[int]:
        """Of the next frame's faces, in their own order."""
        numbered = self.numbered(found, regions)
        return [min(numbered, key=lambda number: apart(numbered[number], face)) for face in found]

    def _matched(self, found: list[Face]) -> tuple[dict[int, Face], list[Face]]:
        """The faces that were seen before, by number, and the others."""
        if not (found and self._last_seen):
            return {}, found
        from scipy.optimize import linear_sum_assignment

        numbers = list(self._last_seen)
        moves = [[min(apart(last, face), FURTHEST_MOVE) for face in found] for last in self._last_seen.values()]
        pairs = zip(*linear_sum_assignment(moves), strict=True)
        known = {place: numbers[last] for last, place in pairs if moves[last][place] < FURTHEST_MOVE}
        others = [face for place, face in enumerate(found) if place not in known]
        return {number: found[place] for place, number in known.items()}, others
