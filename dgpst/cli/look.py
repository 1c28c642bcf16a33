"""`dgpst look`."""

from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..files.reading import read_mask
from ..instant.look import Look


def look(given: Namespace) -> int:
    weights = given.weights or [1.0] * len(given.references)
    if len(weights) != len(given.references):
        raise InputError(f"There are {len(weights)} weights for {len(given.references)} references; give one for each.")
    if (given.reference_mask or given.reference_person is not None) and len(given.references) != 1:
        raise InputError("--reference-mask and --reference-person are for one reference; make a look of each first.")
    limits = {"mask": given.reference_mask and read_mask(given.reference_mask), "person": given.reference_person}
    looks = [Look.of(path, weight=weight, **limits) for path, weight in zip(given.references, weights, strict=True)]
    for entry in given.part:
        parts, _, file = entry.partition("=")
        if not (parts and file):
            raise InputError(f"--part is {entry!r}; write it like hair,brows=redhead.jpg.")
        looks.append(Look.of(Path(file), parts=parts))
    if not looks:
        raise InputError("Give a reference, or --part.")
    sum(looks[1:], looks[0]).save(given.out)
    print(given.out)
    return 0
