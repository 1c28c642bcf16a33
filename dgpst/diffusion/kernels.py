"""Attention and convolution as both hosts run them. On a CPU in bf16 they come near the hardware's limit."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import note

BLOCK_SCORES = 1 << 21
"""How many attention scores are held at once: few enough to stay in the CPU's cache."""
FEWEST_BLOCKED_KEYS = 256
BLOCK_WEIGHTS, BLOCK_PIXELS, MOST_BLOCKS = 1 << 20, 64, 8
"""How many fp16 weights are widened at once: a block for every 64 pixels of the input. With few pixels they must fit
the CPU's cache. With many, each further pass over the input costs more."""


class _Room(threading.local):
    @cached_property
    def block(self) -> Tensor:
        """Where weights are widened: new memory for each layer would take a tenth as long as its sums."""
        with torch.inference_mode(False):
            return torch.empty(0)


_room = _Room()


def attention(query: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """On (batch, positions, width) tensors, in the query's type. Keys and values may be a batch of one."""
    q, k, v = (
        t.to(query).expand(len(query), -1, -1).unflatten(-1, (heads, -1)).transpose(1, 2) for t in (query, keys, values)
    )
    if q.is_cpu and q.dtype == torch.bfloat16 and not torch.compiler.is_compiling():
        if not torch.is_grad_enabled() and k.shape[2] >= FEWEST_BLOCKED_KEYS:
            return _blocked_attention(q, k, v).transpose(1, 2).flatten(2)
        # The fused kernel's backward pass is slower still.
        if torch.is_grad_enabled() and q.shape[2] * k.shape[2] <= BLOCK_SCORES:
            return ((q @ (k * q.shape[-1] ** -0.5).mT).softmax(-1) @ v).transpose(1, 2).flatten(2)
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def _blocked_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Plain matrix products on blocks of queries: in bf16 on the CPU, twice as fast as PyTorch's fused kernel."""
    # Softmax ignores what all keys share, and smaller scores lose less to bf16.
    k = ((k - k.mean(2, keepdim=True)) * q.shape[-1] ** -0.5).mT
    result, rows = q.new_empty(q.shape), max(1, BLOCK_SCORES // v.shape[2])
    for queries, keys, values, out in zip(*(t.contiguous().flatten(0, 1) for t in (q, k, v, result)), strict=True):
        for block, out_block in zip(queries.split(rows), out.split(rows), strict=True):
            torch.mm((block @ keys).softmax(-1), values, out=out_block)
    return result


def linear_fp32(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For a CPU. The weight may be kept in fp16."""
    return _widened(F.linear, x, weight, bias, -1)


def convolve_fp32(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    """As `linear_fp32`. oneDNN lays the weight out anew at each call, which on a few pixels outlasts the sums."""
    if weight.shape[2:] == (1, 1) or 4 * x[:, 0].numel() > len(weight) * stride[0] * stride[1]:
        return _widened(partial(torch.conv2d, stride=stride, padding=padding), x, weight, bias, 1)
    windows = F.pad(x, (padding[1], padding[1], padding[0], padding[0]))
    windows = windows.unfold(2, weight.shape[2], stride[0]).unfold(3, weight.shape[3], stride[1]).movedim(1, 3)
    if not weight.is_contiguous():
        windows, weight = windows.movedim(3, -1), weight.movedim(1, -1)
    return linear_fp32(windows.flatten(3), weight.flatten(1), bias).movedim(-1, 1)


def _widened(layer: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None, dim: int) -> Tensor:
    """The layer's channels lie along `dim`."""
    if weight.dtype == torch.float32:
        return layer(x, weight, bias)
    at_once = BLOCK_WEIGHTS * min(max(1, x.numel() // x.shape[dim] // BLOCK_PIXELS), MOST_BLOCKS)
    outputs, blocks = 16 * max(1, at_once // 16 // weight[0].numel()), []
    for span in (slice(first, first + outputs) for first in range(0, len(weight), outputs)):
        part = weight[span]
        wide = _room.block.resize_(part.numel()).as_strided(part.shape, part.stride()).copy_(part)
        blocks.append(layer(x, wide, None if bias is None else bias[span].float()))
    return torch.cat(blocks, dim) if blocks[1:] else blocks[0]


def pack(weight: Tensor, stride: Sequence[int], padding: Sequence[int]) -> Tensor:
    """A convolution's weight in bf16 and in oneDNN's layout, which PyTorch would rebuild at each call."""
    # The best layout for a 1x1 kernel depends on the picture's size; a matrix product needs none.
    if weight.shape[2:] == (1, 1) and tuple(stride) == (1, 1) and not any(padding):
        return weight.flatten(1).bfloat16()
    if not _can_pack():
        return weight.bfloat16().contiguous(memory_format=torch.channels_last)
    return torch.ops.mkldnn._reorder_convolution_weight(weight.bfloat16(), padding, stride, (1, 1), 1)


def convolve(x: Tensor, packed: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[int]) -> Tensor:
    x = x.bfloat16().contiguous(memory_format=torch.channels_last)
    bias = None if bias is None else bias.bfloat16()
    if packed.ndim == 2:
        return F.linear(x.movedim(1, -1), packed, bias).movedim(-1, 1)
    if not packed.is_mkldnn:
        return torch.conv2d(x, packed, bias, stride, padding)
    return torch.ops.mkldnn._convolution_pointwise(x, packed, bias, padding, stride, (1, 1), 1, "none", [], "")


@cache
def _can_pack() -> bool:
    """PyTorch offers this only through private operators."""
    present = all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_convolution_weight", "_convolution_pointwise"))
    if not present:
        note("This PyTorch cannot prepare convolutions ahead, so they run slower. Update DGPST.")
    return present
