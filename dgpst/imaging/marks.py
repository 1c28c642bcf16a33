"""Puts a picture that has strokes or grain of its own in the place of a photograph's texture."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from ..settings import Amounts
from .bars import keep_bars
from .images import resample, size_of


@dataclass(frozen=True)
class Marks:
    picture: Tensor
    """RGB of the whole frame, at any size."""
    crisp: Tensor | None = None
    """Where the photograph's detail stays, as far as it is finer than this mask's own pixels."""

    def lay_on(self, result: Tensor, original: Tensor, amounts: Amounts, mask: Tensor | None) -> None:
        """`result` is one original with its new colours. It is changed a channel at a time, to spare memory."""
        size, device = size_of(result), result.device
        share = amounts.strength * (1 if mask is None else resample(mask, size).to(result))
        crisp = None if self.crisp is None else resample(self.crisp.to(device), size)
        for plane, own, marked in zip(
            *(x[:, :3].split(1, dim=1) for x in (result, original, self.picture)), strict=True
        ):
            marked = marked.to(device)
            marked = (
                F.interpolate(marked, size, mode="bicubic")
                if marked.shape[2] < size[0]
                else resample(marked, size).clone()
            )
            if self.crisp is not None and crisp is not None:
                marked.addcmul_(crisp, plane - resample(resample(plane, size_of(self.crisp)), size))
            plane.lerp_(own.lerp(marked.clamp_(0, 1), share), amounts.medium)
        keep_bars(original, result)
