"""The one error that users are meant to read."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class InputError(ValueError):
    """A picture, file or setting that cannot be used. The message names the cause and the remedy."""


def finite(values: "Tensor", stage: str) -> "Tensor":
    """The same values, unless they would end as a black picture."""
    if not values.isfinite().all():
        raise InputError(f"{stage} gave NaN or infinite values; run its model in fp32, or check that it is undamaged.")
    return values
