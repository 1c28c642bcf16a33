"""The diffusion features that the warp matches, from ComfyUI's models."""

from typing import Any
from weakref import WeakKeyDictionary, ref

from torch import Tensor

from ...dgpst.errors import finite
from ...dgpst.imaging.images import check_working_size, size_of, to_working_size
from ...dgpst.memo import Memo, digest
from ...dgpst.settings import Framing
from . import unet
from .clip_vision import picture_hidden
from .networks import Adapters
from .pace import Pace

_features: WeakKeyDictionary[Any, Memo[Tensor]] = WeakKeyDictionary()
"""The last few pictures' features by MODEL, so that a new reference does not redo the content's."""


def diffusion_features(
    image: Tensor, framing: Framing, model: Any, vae: Any, clip_vision: Any, conditioning: Any, adapters: Adapters
) -> Tensor:
    check_working_size(size_of(image))
    # The VAE would crop other sizes, and the features would then sit beside their pixels.
    image = to_working_size(image, 0) if image.shape[-1] % 8 or image.shape[-2] % 8 else image

    def find() -> Tensor:
        hidden = picture_hidden(clip_vision, image, framing, Pace.of(model).bf16).to(adapters.semantic.device)
        prompt = adapters.semantic.loaded()(hidden)
        latent = finite(vae.encode(image[:, :3].movedim(1, -1)), "The VAE's encoder")
        return unet.features(model, conditioning, latent, prompt).cpu()

    texts = unet.texts_of(conditioning)
    key = digest(image), framing, texts, *map(ref, (vae, clip_vision, adapters))
    features = _features.setdefault(model, Memo(3)).get(key, find) if texts else find()
    return features.to(model.load_device)
