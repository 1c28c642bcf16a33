"""Puts a picture that has strokes or grain of its own in the place of a photograph's texture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..settings import Amounts
from .bars import keep_bars
from .images import resample, size_of
from .strips import enlarged_rows, strips


@dataclass(frozen=True)
class Marks:
    picture: Tensor
    """RGB of the whole frame, at any size."""
    crisp: Tensor | None = None
    """Where the photograph's detail stays, as far as it is finer than this mask's own pixels."""

    def lay_on(self, result: Tensor, original: Tensor, amounts: Amounts, mask: Tensor | None) -> None:
        """`result` is one original with its new colours."""
        size = size_of(result)

        def no_finer(values: Tensor) -> Tensor:
            return (values if values.shape[2] < size[0] else resample(values, size)).to(result.device)

        picture, crisp, mask = no_finer(self.picture), None, None if mask is None else no_finer(mask)
        if self.crisp is not None:
            broad = resample(result[:, :3], size_of(self.crisp))
            crisp = no_finer(torch.cat([self.crisp.to(broad), broad], dim=1))
        for rows in strips(size, result.device):
            marked, coloured = enlarged_rows(picture, rows, size, cubic=True), result[:, :3, rows].contiguous()
            if crisp is not None:
                kept, broad = enlarged_rows(crisp, rows, size).split([1, 3], dim=1)
                marked.addcmul_(kept, coloured - broad)
            share = amounts.strength * (1 if mask is None else enlarged_rows(mask, rows, size))
            marked = original[:, :3, rows].contiguous().lerp(marked.clamp_(0, 1), share)
            result[:, :3, rows] = coloured.lerp_(marked, amounts.medium)
        keep_bars(original, result)
