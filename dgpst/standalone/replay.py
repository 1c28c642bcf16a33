"""CUDA graphs. At one picture a time, launching a UNet pass's kernels takes a GPU longer than running them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..errors import note

MOST_RECORDINGS = 4
"""Inversion and sampling, for upright and for wide pictures."""


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    output: Tensor

    def replayed(self, leaves: list[Any]) -> Tensor:
        for held, leaf in zip(self.inputs, leaves, strict=True):
            if isinstance(leaf, Tensor):
                held.copy_(leaf)
        self.graph.replay()
        # The recordings share their memory, so the next replay of any of them may write over this.
        return self.output.clone()


class Replays:
    """Calls a function of nested tensors and plain values by replaying its kernels, or directly if recording fails.

    Every tensor is copied in at every call, and any other change records afresh, so nothing can go stale.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._failed = device, False
        self._recordings: dict[Hashable, _Recording] = {}
        # Graphs reuse each other's memory only if they were recorded on the same stream.
        self._stream = torch.cuda.Stream(device)

    def __call__(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        leaves = tree_leaves(arguments)
        key = function, *((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        with torch.cuda.device(self._device):
            if key not in self._recordings and not self._failed:
                self._record(key, function, tree_map_only(Tensor, torch.clone, arguments))
            return function(*arguments) if self._failed else self._recordings[key].replayed(leaves)

    def _record(self, key: Hashable, function: Callable[..., Tensor], inputs: tuple[Any, ...]) -> None:
        # A pool gives memory back only when its last graph goes, so to drop just the oldest would free none.
        if len(self._recordings) == MOST_RECORDINGS:
            self._recordings.clear()
        pool = next((recording.graph.pool() for recording in self._recordings.values()), None)
        self._stream.wait_stream(torch.cuda.current_stream())
        # torch.cuda.graph enters the stream too, but does not leave it after a failed capture.
        with torch.cuda.stream(self._stream):
            try:
                # cuBLAS and cuDNN set themselves up on a first run, which must not be recorded.
                function(*inputs)
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool=pool, stream=self._stream, capture_error_mode="thread_local"):
                    output = function(*inputs)
                self._recordings[key] = _Recording(graph, tree_leaves(inputs), output)
            except RuntimeError as error:
                # If the graphs' memory was in the way, a direct call now has it; any other fault will show there.
                self._recordings.clear()
                self._failed, reason = True, str(error).partition("\n")[0]
                note(f"A CUDA graph could not be recorded ({reason}), so the networks run without, a little slower.")
        torch.cuda.current_stream().wait_stream(self._stream)
