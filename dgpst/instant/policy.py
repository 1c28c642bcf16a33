"""What each part of a portrait takes from the reference. The command's help reads this, so it imports no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from ..settings import Take, check_choice, check_number

Layer = Literal["backdrop", "hair", "worn", "skin"]
LAYERS: tuple[Layer, ...] = ("backdrop", "hair", "worn", "skin")


@dataclass(frozen=True)
class Policy:
    layer: Layer
    """Where two layers share a pixel, each is painted in its own colour, and they are mixed again."""
    lightening: float = 2.4
    """How many times lighter it may get. The picture holds too little for more."""
    contrast: float = 1.25
    """How far its contrast may rise to meet the reference's."""
    depth: float = 0.5
    """If it gets n times lighter, its contrast rises by n to this power, or it would turn to fog."""
    follows: float = 0.0
    """Its share of the skin's change of light, which it takes if it takes nothing else."""
    least: float = 0.004
    """The reference has it if it covers this share of the face, or two fifths of what it covers in the content."""
    least_if_asked: float = math.inf
    """Less will do under a mask, which asks for the part."""
    tones: float | None = None
    """What is white, and this much lighter than most of it, stays white: a collar, a catchlight."""
    bends: bool = False
    """It also takes the reference's colour at each lightness."""
    like: str | None = None
    """If the reference lacks it, it takes this part's tint."""
    white: bool = False
    """It is white by nature, and takes only a tint."""
    on_the_face: bool = False
    """Its pattern comes through the face's coordinates. That of any other part comes from matching features."""
    amount: str | None = None
    """Which of TAKEABLE it goes by, if not its own name."""
    called: str | None = None
    """In messages."""


POLICIES = {
    "background": Policy("backdrop"),
    "hair": Policy("hair", lightening=3.6, contrast=1.5, least=0.15, least_if_asked=0.004, bends=True),
    "clothes": Policy("worn", lightening=3.2, least=0.01, tones=40),
    "hat": Policy("worn", lightening=3.2, least=0.2, tones=40),
    "skin": Policy("skin", lightening=4, depth=0.1, on_the_face=True),
    "neck": Policy("skin", on_the_face=True, amount="skin", called="skin"),
    "lips": Policy("skin", lightening=4, depth=0.3, follows=1, least=0.02, on_the_face=True),
    "brows": Policy("skin", lightening=2, follows=1, least=0.002, like="hair"),
    "beard": Policy("skin", follows=0.5, least=0.05, like="hair"),
    "irises": Policy("skin", lightening=2, depth=0.8, follows=0.3, least=0.001, tones=25, called="eyes"),
    "whites": Policy("skin", follows=0.3, least=0.001, like="teeth", white=True, amount="skin", called="eyes"),
    "teeth": Policy("skin", follows=0.2, like="whites", white=True, amount="skin", called="mouth"),
    "mouth": Policy("skin", follows=0.3, least=math.inf, amount="skin"),
    "glasses": Policy("skin", follows=0.5, least=0.02, amount="clothes"),
}
"""Ears count as skin, and `neck` is all other bare skin, which changes as its face does."""
PAINTED = tuple(POLICIES)

TAKEABLE = {
    "grade": "exposure, white balance, contrast and toning",
    "background": "the backdrop",
    "skin": "the complexion, of the face and all bare skin",
    "shading": "the pattern of light on the face",
    "lids": "eye shadow and liner",
    "cheeks": "blush and contour",
    "lips": "lipstick",
    "irises": "eye colour",
    "brows": "the eyebrows",
    "beard": "a beard",
    "hair": "the hair",
    "hat": "what is worn on the head",
    "clothes": "what is worn below it, and glasses",
}
TAKES: dict[Take, tuple[str, ...]] = {
    "all": tuple(TAKEABLE),
    "grade": ("grade", "background"),
    "makeup": ("lids", "cheeks", "lips"),
}
PartAmounts = str | Mapping[str, float] | None
"""Such as "hair=0,lips=0.5"."""


@dataclass(frozen=True)
class Taking:
    """How much is taken of each of TAKEABLE, from 0 to 1."""

    amounts: Mapping[str, float]
    keep_complexion: bool = False

    @classmethod
    def of(cls, take: Take = "all", given: PartAmounts = None, keep_complexion: bool = False) -> "Taking":
        check_choice("take", take, Take)
        amounts = {name: float(name in TAKES[take]) for name in TAKEABLE}
        if keep_complexion:
            amounts |= {"skin": 0.0, "shading": amounts["shading"] / 3}
        amounts |= _parsed(given)
        if not any(amounts.values()):
            raise InputError("Every amount is 0, so nothing would change.")
        return cls(amounts, keep_complexion)

    def __getitem__(self, name: str) -> float:
        """Of one of TAKEABLE, or of any part."""
        return self.amounts[name if name in TAKEABLE else POLICIES[name].amount or name]

    def changes(self, part: str) -> bool:
        """Whether it takes anything besides the grade."""
        return bool(self[part] or (part == "skin" and (self["shading"] or self["lids"] or self["cheeks"])))


def _parsed(given: PartAmounts) -> dict[str, float]:
    if isinstance(given, str):
        try:
            pairs = (entry.split("=") for entry in given.split(",") if entry.strip())
            given = {name.strip().lower(): float(value) for name, value in pairs}
        except ValueError:
            pass
    if not isinstance(given, Mapping | None):
        raise InputError(f"The amounts are {given!r}; write them like hair=0,lips=0.5.")
    for name, value in (given or {}).items():
        if name not in TAKEABLE:
            raise InputError(f"'{name}' has no amount; choose from {', '.join(TAKEABLE)}.")
        check_number(f"amount of {name}", value)
    return dict(given or {})
