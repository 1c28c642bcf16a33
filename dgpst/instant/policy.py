"""What each part of a portrait takes from the reference. The command's help reads this, so it imports no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..errors import InputError
from ..settings import Take, check_choice, check_number

Layer = Literal["backdrop", "hair", "worn", "skin"]
LAYERS: tuple[Layer, ...] = ("backdrop", "hair", "worn", "skin")


@dataclass(frozen=True)
class Policy:
    layer: Layer
    """Where two layers share a pixel, each is painted in its own colour, and they are mixed again."""
    lighter: float = 18.0
    darker: float = math.inf
    """By how many steps of tone beyond what it follows, if it turns grey. The picture holds too little for more."""
    flattest: float = 0.9
    steepest: float = 1.35
    """The least contrast of its tones; and how much stronger its texture may get, and with that its grain."""
    follows: float = 0.0
    """Its share of the skin's change of tone, which it takes if it takes nothing else."""
    least: float = 0.01
    """The reference has it if it covers this share of the face, or nearly as much of it as in the content."""
    alike: float = 1.0
    """Its colour varies from place to place as the reference's does, if their features are more alike than this."""
    below_skin: bool = False
    """It is made hardly lighter than the skin around it."""
    sheltered: bool = False
    """Of the face's light it takes the share that it follows, and no colour, so that two eyes stay a pair."""
    keeps_white: bool = False
    """What is white in it stays so: a collar, a catchlight."""
    spares_ends: bool = False
    """If it has more contrast than the other's, it is lightened less, or it would burn out."""
    keeps_grain: bool = False
    """However much it is lightened, its noise gets no stronger."""
    has_roots: bool = False
    """Beside the skin and in its depths, it is lightened no more than the skin is."""
    evens_with: str | None = None
    """Its patches of colour give way to this part's usual colour."""
    like: str | None = None
    """If the reference lacks it, it takes this part's tint."""
    white: bool = False
    """It is white by nature, and takes only the tint of the other's lightest."""
    amount: str | None = None
    """Which of TAKEABLE it goes by, if not its own name."""
    called: str | None = None
    """In messages."""

    @property
    def lit(self) -> tuple[float, float, float]:
        """Its share of each channel of the face's pattern."""
        if self.layer != "skin":
            return 0.0, 0.0, 0.0
        return (self.follows, 0.0, 0.0) if self.sheltered else (1.0, 1.0, 1.0)


_MOSTLY, _PARTLY, _MUCH = 0.8, 0.4, 0.15
_FIBRES = Policy("worn", steepest=2.2)
_HAIR = replace(_FIBRES, layer="hair", alike=0.65, has_roots=True, evens_with="hair")
_FEATURE = Policy("skin", follows=_PARTLY)
_FACIAL_HAIR = Policy("skin", lighter=3, darker=20, follows=1 - _PARTLY, like="hair", below_skin=True)
_EYE = replace(_FEATURE, lighter=10, flattest=1, least=0.001, sheltered=True, called="eyes")
_WHITE = replace(_EYE, darker=10, follows=1 - _PARTLY, white=True, amount="skin")
_SKIN = Policy(
    "skin",
    lighter=60,
    darker=40,
    flattest=_MOSTLY,
    steepest=1.1,
    alike=_MOSTLY,
    evens_with="skin",
    spares_ends=True,
    called="skin",
)
POLICIES = {
    "background": Policy("backdrop", lighter=math.inf, flattest=0.6, alike=0.5, keeps_grain=True),
    "hair": replace(_HAIR, darker=55, follows=_PARTLY, least=_MUCH),
    "clothes": replace(_FIBRES, alike=_PARTLY, keeps_white=True),
    "hat": replace(_FIBRES, least=_MUCH, keeps_white=True),
    "skin": _SKIN,
    "neck": replace(_SKIN, amount="skin"),
    "lips": Policy("skin", lighter=math.inf, follows=1, below_skin=True),
    "brows": _FACIAL_HAIR,
    "beard": replace(_FACIAL_HAIR, least=_MUCH),
    "irises": replace(_EYE, keeps_white=True),
    "whites": replace(_WHITE, like="teeth"),
    "teeth": replace(_WHITE, darker=0, like="whites", called="mouth"),
    "mouth": replace(_FEATURE, least=math.inf, amount="skin"),
    "glasses": replace(_FEATURE, amount="clothes"),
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
    def of(
        cls, take: Take = "all", given: PartAmounts = None, keep_complexion: bool = False, medium: float = 0.0
    ) -> "Taking":
        check_choice("take", take, Take)
        amounts = {name: float(name in TAKES[take]) for name in TAKEABLE}
        if keep_complexion:
            amounts |= {"skin": 0.0, "shading": amounts["shading"] / 3}
        if take == "all":
            # An artist's lines around the eyes are no eye shadow, and the marks draw them anew.
            amounts |= {name: amounts[name] * (1 - _MOSTLY * medium) for name in ("lids", "shading")}
        amounts |= _parsed(given)
        if not any(amounts.values()):
            raise InputError("Every amount is 0, so nothing would change.")
        return cls(amounts, keep_complexion)

    def __getitem__(self, name: str) -> float:
        """Of one of TAKEABLE, or of any part."""
        return self.amounts[takeable(name)]

    def times(self, shares: Mapping[str, float]) -> "Taking":
        return replace(self, amounts={name: amount * shares[name] for name, amount in self.amounts.items()})

    def changes(self, part: str) -> bool:
        """Whether it takes anything besides the grade."""
        return bool(self[part] or (part == "skin" and (self["shading"] or self["lids"] or self["cheeks"])))


def takeable(name: str) -> str:
    """Which of TAKEABLE a part goes by."""
    return name if name in TAKEABLE else POLICIES[name].amount or name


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
