"""A look: one reference or several, each with what it lends. It is kept in a file of its own."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..errors import InputError
from ..files.atomic import replacing
from ..files.folders import LOOK_SUFFIX
from ..files.given import ImageLike, as_image, as_mask, as_path, name_of
from ..imaging.images import at_most, check_lends, hide, item, paired_count
from ..memo import digest
from ..regions.choice import check_person
from ..settings import FINEST, check_number
from .policy import TAKEABLE
from .portrait import check_regions

LOOK_VERSION = 1
MOST_REFERENCES, HEAVIEST = 32, 100.0
_PLANES = ("pixels", "mask", "regions")


@dataclass(frozen=True)
class Reference:
    pixels: Tensor
    mask: Tensor | None = None
    regions: Tensor | None = None
    person: int | None = None
    weight: float = 1.0
    parts: tuple[str, ...] = ()
    """Of TAKEABLE. Without any, it lends those that no other reference names."""
    name: str = "the reference"
    """In messages. It is not saved."""


@dataclass(frozen=True)
class Look:
    """Looks are mixed with `+`. One goes wherever a reference does."""

    references: tuple[Reference, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.references) <= MOST_REFERENCES:
            raise InputError(f"A look has 1 to {MOST_REFERENCES} references, and these are {len(self.references)}.")

    @classmethod
    def of(
        cls,
        reference: "ImageLike | Look",
        *,
        weight: float = 1.0,
        parts: str | Iterable[str] = (),
        mask: ImageLike | None = None,
        person: int | None = None,
        regions: Tensor | None = None,
    ) -> "Look":
        """With `parts`, it lends only those, and the others do not. Each picture of a batch is one reference."""
        check_number("weight", weight, 0.0, HEAVIEST)
        parts = _parts(parts)
        if look := as_look(reference, mask, person, regions):
            if look.references[1:] and (parts or weight != 1):
                raise InputError("A look of several references is added as it is, without a weight or parts.")
            return cls(tuple(replace(x, weight=x.weight * weight, parts=parts or x.parts) for x in look.references))
        looks = cls.each(reference, mask, person, regions)  # pyright: ignore[reportArgumentType]
        return cls(tuple(replace(one.references[0], weight=float(weight), parts=parts) for one in looks))

    @classmethod
    def each(cls, given: ImageLike, mask: ImageLike | None, person: int | None, regions: Tensor | None) -> list["Look"]:
        """One for each picture of a batch."""
        check_person("reference person", person)
        check_regions(regions)
        pixels, mask = as_image(given, "reference"), as_mask(mask, "reference mask")
        count = paired_count(reference=pixels, reference_mask=mask, reference_regions=regions)
        check_lends(pixels, mask)
        name = name_of(given, "the reference")
        return [
            cls((Reference(item(pixels, n), item(mask, n), item(regions, n), person, name=name),)) for n in range(count)
        ]

    def __add__(self, other: "Look") -> "Look":
        return Look(self.references + other.references)

    def shares(self) -> list[dict[str, float]]:
        """For each reference, its share of each of TAKEABLE. They sum to 1, or to 0 where none lends."""
        named = {name for one in self.references if one.weight for name in one.parts}
        claims = [
            {name: one.weight * (name in one.parts if one.parts else name not in named) for name in TAKEABLE}
            for one in self.references
        ]
        totals = {name: sum(claim[name] for claim in claims) for name in TAKEABLE}
        if not any(totals.values()):
            raise InputError("Every reference of the look has a weight of 0, so nothing would change.")
        return [{name: claim[name] / (totals[name] or 1) for name in TAKEABLE} for claim in claims]

    def only_reference(self) -> Reference:
        """For the diffusion engine."""
        if self.references[1:] or self.references[0].parts:
            raise InputError(
                "Diffusion takes a look of one whole reference, and this one is mixed; use the instant engine."
            )
        return self.references[0]

    def fingerprint(self) -> object:
        """The same for the same look."""
        return [(*map(digest, (x.pixels, x.mask, x.regions)), x.person, x.weight, x.parts) for x in self.references]

    def encoded(self) -> bytes:
        """Hidden colours are left out, and so is what is finer than anything uses."""
        tensors, described = {}, []
        for number, one in enumerate(self.references):
            described.append({"person": one.person, "weight": one.weight, "parts": one.parts})
            for name, values in zip(_PLANES, (hide(one.pixels), one.mask, one.regions), strict=True):
                if values is not None:
                    tensors[f"{number}.{name}"] = _packed(at_most(values, FINEST).cpu())
        return save(tensors, {"look": json.dumps({"version": LOOK_VERSION, "references": described})})

    def save(self, path: str | Path) -> None:
        path = as_path(path)
        if path.suffix.lower() != LOOK_SUFFIX:
            raise InputError(f"{path} is not a name for a look; end it in {LOOK_SUFFIX}.")
        self.shares()
        with replacing(path) as partial:
            partial.write_bytes(self.encoded())

    @classmethod
    def load(cls, path: str | Path) -> "Look":
        path = as_path(path)
        if not path.is_file():
            raise InputError(f"There is no look {path}.")
        try:
            with safe_open(path, "pt") as file:
                described = json.loads(file.metadata()["look"])
                if described["version"] > LOOK_VERSION:
                    raise InputError(f"{path} is from a newer DGPST; update this one.")
                tensors = {name: _unpacked(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
            looks = [
                cls.of(
                    tensors[f"{n}.pixels"], mask=tensors.get(f"{n}.mask"), regions=tensors.get(f"{n}.regions"), **one
                )
                for n, one in enumerate(described["references"])
            ]
            return sum(looks[1:], looks[0])
        except (SafetensorError, OSError, json.JSONDecodeError, LookupError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not a look ({error}).") from error


def as_look(given: Any, *limits: object) -> Look | None:
    """None for anything else. `limits` are the mask, person and regions that were given with it."""
    if isinstance(given, str | PathLike) and Path(given).suffix.lower() == LOOK_SUFFIX:
        given = Look.load(Path(given))
    if not isinstance(given, Look):
        return None
    if any(limit is not None for limit in limits):
        raise InputError("A look has its own mask and person; choose those when it is made.")
    return given


def _parts(given: str | Iterable[str]) -> tuple[str, ...]:
    names = [str(name).strip().lower() for name in (given.split(",") if isinstance(given, str) else given)]
    if unknown := [name for name in names if name and name not in TAKEABLE]:
        raise InputError(f"'{unknown[0]}' cannot be lent; choose from {', '.join(TAKEABLE)}.")
    return tuple(filter(None, names))


def _packed(values: Tensor) -> Tensor:
    """In 8 bits if that loses nothing, and otherwise in 16."""
    small = (values * 255).round()
    if torch.equal(small / 255, values):
        return small.byte().contiguous()
    return (values * 65535).round().to(torch.uint16).contiguous()


def _unpacked(values: Tensor) -> Tensor:
    return values.float() / torch.iinfo(values.dtype).max
