"""Our two changes to diffusers' attention: an image prompt, and faster self-attention in bf16 on the CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from diffusers.models.attention_processor import Attention
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from torch import Tensor, nn

from ..adapter import LAYERS, ImagePrompt

BLOCK_SCORES = 1 << 21
"""How many attention scores are held at once: few enough to stay in the CPU's cache."""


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


def use_blocked_self_attention(network: nn.Module) -> None:
    for name, module in network.named_modules():
        if isinstance(module, Attention) and name.endswith("attn1"):
            module.set_processor(_BlockedSelfAttention())  # pyright: ignore[reportArgumentType]


class _BlockedSelfAttention:
    """Plain matrix products on blocks of queries: in bf16 on the CPU, twice as fast as PyTorch's fused kernel."""

    def __call__(self, attn: Attention, hidden_states: Tensor, **_: object) -> Tensor:
        assert attn.to_k is not None and attn.to_v is not None and attn.to_out is not None
        q, k, v = (attn.head_to_batch_dim(layer(hidden_states)) for layer in (attn.to_q, attn.to_k, attn.to_v))
        # Softmax ignores what all keys share, and smaller scores lose less to bf16.
        k = ((k - k.mean(1, keepdim=True)) * attn.scale).mT.contiguous()
        result, rows = torch.empty_like(q), max(1, BLOCK_SCORES // q.shape[1])
        for queries, keys, values, out in zip(q, k, v, result, strict=True):
            for block, out_block in zip(queries.split(rows), out.split(rows), strict=True):
                out_block.copy_((block @ keys).softmax(-1) @ values)
        return attn.to_out[0](attn.batch_to_head_dim(result))
