"""The VAE that DGPST Speed gives."""

import copy
import weakref
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from torch import Tensor

from ...dgpst.memo import Memo, digest
from . import cpu
from .pace import Pace


def quick_vae(vae: Any, pace: Pace) -> Any:
    """The same VAE, which also remembers its last encodings: the warp and VAE Encode both ask for the content's.

    Its methods take whatever the original's do.
    """
    latents: Memo[Tensor] = Memo(4)
    bf16 = pace.bf16_vae and vae.device.type == "cpu"

    def precision(wanted: bool) -> AbstractContextManager[None]:
        return cpu.in_bf16() if bf16 and wanted else nullcontext()

    class Quick(type(vae)):
        def encode(self, *arguments: Any, **options: Any) -> Tensor:
            encode, (pixels, *others) = partial(super().encode, *arguments, **options), (*arguments, *options.values())
            # Every later stage builds on the encoder's rounding, so the faithful preset leaves it as loaded.
            with precision(pace.preset == "fast"):
                if others:
                    return encode()
                return latents.get((weakref.ref(self), digest(pixels[..., :3].float())), encode).clone()

        def decode(self, *arguments: Any, **options: Any) -> Tensor:
            with precision(True):
                return super().decode(*arguments, **options)

    quick = copy.copy(vae)
    quick.__class__ = Quick
    return quick
