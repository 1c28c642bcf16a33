"""CUDA graphs. At one picture a time, launching a UNet pass's kernels takes a GPU longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..memo import Memo

Recording = tuple[Callable[[], None], list[Any], Tensor]
"""What runs the kernels again, the arguments that they read, and the tensor that they write."""


class Replays:
    """Calls a function of nested tensors and plain values by replaying its kernels.

    Every tensor is copied in at every call, and any other change records afresh, so nothing can go stale.
    """

    def __init__(self) -> None:
        self._recordings: Memo[Recording] = Memo(4)
        self._pool: Any = None

    def __call__(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        leaves, nesting = tree_flatten(arguments)

        def record() -> Recording:
            inputs = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            replay, output = self._record(lambda: function(*tree_unflatten(inputs, nesting)))
            return replay, inputs, output

        kinds = tuple((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        replay, inputs, output = self._recordings.get((function, kinds), record)
        for held, leaf in zip(inputs, leaves, strict=True):
            if isinstance(leaf, Tensor):
                held.copy_(leaf)
        replay()
        # The recordings share their memory, so the next replay of any of them may write over this.
        return output.clone()

    def _record(self, work: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
        # cuBLAS and cuDNN set themselves up on a first run, which must not be recorded.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=stream, capture_error_mode="thread_local"):
            output = work()
        self._pool = graph.pool()
        return graph.replay, output
