"""Inverts two latents as one batch, which keeps a GPU busier."""

from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ...dgpst.diffusion.ddim import Schedule
from ...dgpst.memo import digest
from . import unet

_inverted: WeakKeyDictionary[Any, tuple[Hashable, Tensor]] = WeakKeyDictionary()
"""The last first latent's result by MODEL, so that a new reference does not invert the portrait again."""


def invert_both(model: Any, conditioning: Any, first: Tensor, second: Tensor, schedule: Schedule) -> list[Tensor]:
    def invert(latent: Tensor) -> Tensor:
        return unet.invert(model, conditioning, latent, schedule).cpu()

    # Several prompts, or whatever else is on a conditioning, may be made for a batch of their own size.
    if (texts := unet.texts_of(conditioning)) is None or any(len(text) > 1 for text, _ in conditioning):
        return [invert(first), invert(second)]
    key = digest(first.float()), texts, schedule.handover, *schedule.up, schedule.down[0]
    known, ours = _inverted.get(model, (None, first))
    if known == key:
        theirs = invert(second)
    # A CPU gains nothing from a batch, and its size would change bf16's rounding and so the picture.
    elif first.shape == second.shape and model.load_device.type != "cpu":
        ours, theirs = invert(torch.cat([first, second.to(first)])).chunk(2)
    else:
        ours, theirs = invert(first), invert(second)
    _inverted[model] = key, ours
    return [ours.clone(), theirs]
