"""Adds an image prompt to a diffusers UNet's cross-attention."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from diffusers.models.attention_processor import Attention
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from torch import Tensor, nn

from ..adapter import LAYERS, ImagePrompt


@contextmanager
def prompted(unet: UNet2DConditionModel, prompt: ImagePrompt | None) -> Iterator[None]:
    """Within the block, every cross-attention layer also attends to `prompt`."""
    with ExitStack() as hooks:
        if prompt is not None:
            names = list(unet.attn_processors)
            for layer in LAYERS:
                _hook(unet.get_submodule(names[layer].removesuffix(".processor")), layer, prompt, hooks)
        yield


def _hook(attention: nn.Module, layer: int, prompt: ImagePrompt, hooks: ExitStack) -> None:
    """Take the query as it leaves `to_q` and add our term on the way into `to_out`, whatever the processor."""
    assert isinstance(attention, Attention) and attention.to_out is not None
    queries: list[Tensor] = []

    def keep_query(module: nn.Module, inputs: tuple[Tensor], query: Tensor) -> None:
        queries.append(query)

    def add_image_term(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0] + prompt.attend(layer, queries.pop(), attention.heads)

    hooks.enter_context(attention.to_q.register_forward_hook(keep_query))
    hooks.enter_context(attention.to_out[0].register_forward_pre_hook(add_image_term))
