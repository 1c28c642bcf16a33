"""What users are meant to read: errors and notes."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class InputError(ValueError):
    """A picture, file or setting that cannot be used. The message names the cause and the remedy."""


class UnusableModelError(InputError):
    """Would fail every picture of a folder, so it ends the run."""


def note(message: str) -> None:
    """For what the user should know, though the work goes on."""
    logging.getLogger("dgpst").warning("DGPST: %s", message)


def finite(values: "Tensor", stage: str) -> "Tensor":
    """The same values, unless they would end as a black picture."""
    if not values.isfinite().all():
        raise InputError(f"{stage} gave NaN or infinite values; run its model in fp32, or check that it is undamaged.")
    return values
