"""Makes PyTorch find the pretend card: stands in for `torch.cuda`, its streams and its graphs."""

import weakref
from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.cuda._utils import _get_device_index

from support.card import REAL, RTX_3060, Card, CardError, tensors_in

MEMORY = 8 << 30


def _nothing(*_, **__):
    pass


def _always(value):
    return lambda *_, **__: value


class Stream:
    __init__ = wait_stream = synchronize = _nothing


class Graph:
    """Holds what a CUDA graph does: the kernels and their memory, and none of the Python around them."""

    def __init__(self):
        self._kernels, self._pool, self.spoilt = [], object(), False

    def add(self, *kernel):
        self._kernels.append(kernel)

    def pool(self):
        return self._pool

    def replay(self):
        with torch._C.DisableTorchFunction():
            for func, args, kwargs, result in self._kernels:
                for old, new in zip(tensors_in(result), tensors_in(func(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class Driver:
    def __init__(self, make, free):
        self.card, self._free = Card(make), free
        self.current = Stream()
        self.captures = []
        """The stream and the pool of each graph that was begun."""
        self.graphs = weakref.WeakSet()
        """Those that still hold their memory."""

    @contextmanager
    def _on(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    @contextmanager
    def _capturing(self, graph, pool=None, stream=None, **_):
        if pool and not any(other.pool() is pool for other in self.graphs):
            raise CardError("the pool went with its last graph")
        graph._pool = pool or graph.pool()
        self.graphs.add(graph)
        self.captures.append((stream, graph.pool()))
        before, self.current, self.card.capture = self.current, stream, graph
        try:
            yield
        finally:
            self.card.capture = None
            # As in torch.cuda.graph, a capture that ends in an error leaves its stream current.
            if graph.spoilt:
                raise CardError("operation failed due to a previous error during capture")
            self.current = before

    def cuda(self):
        """What `torch.cuda` has instead."""
        make = self.card.make
        properties = SimpleNamespace(name=make.name, major=make.capability[0], minor=make.capability[1])
        properties.total_memory, properties.gcnArchName = MEMORY, make.architecture or make.name
        pinning = SimpleNamespace(cudaHostRegister=_always(0), cudaHostUnregister=_always(0))
        return {
            **dict.fromkeys(("_lazy_init", "synchronize", "empty_cache", "ipc_collect"), _nothing),
            "set_device": _get_device_index,
            "device_count": _always(1),
            "current_device": _always(0),
            "device": type("device", (nullcontext,), {}),
            "get_device_name": _always(make.name),
            "get_device_capability": _always(make.capability),
            "get_device_properties": _always(properties),
            # PyTorch counts emulation, and every AMD card.
            "is_bf16_supported": _always(True),
            "get_allocator_backend": _always("native"),
            "mem_get_info": _always((self._free, MEMORY)),
            "memory_stats": _always(defaultdict(int)),
            "cudart": _always(pinning),
            "Stream": Stream,
            "stream": self._on,
            "current_stream": lambda *_: self.current,
            "CUDAGraph": Graph,
            "graph": self._capturing,
            "is_current_stream_capturing": lambda: self.card.capture is not None,
        }


def pretending(make, free=MEMORY):
    """Gives no driver for the real card, or with no `make`, for the CPU."""
    return nullcontext() if make in (None, REAL) else plugged_in(make, free)


@contextmanager
def plugged_in(make=RTX_3060, free=MEMORY):
    """Libraries remember the devices that they have seen, so anything more than PyTorch needs a process of its own."""
    driver, is_cuda, autocast = Driver(make, free), make.type == "cuda", torch.autocast.__init__

    def cpu_autocast(self, device_type, *args, **kwargs):
        autocast(self, "cpu", *args, **kwargs)

    is_nvidia = is_cuda and not make.architecture
    versions = {"cuda": (torch.version.cuda or "12.8") if is_nvidia else None, "hip": make.architecture and "6.4"}
    with ExitStack() as stack:
        for change in (
            patch.multiple(torch.cuda, is_available=_always(is_cuda), **driver.cuda() if is_cuda else {}),
            patch.object(torch.backends.mps, "is_available", _always(not is_cuda)),
            patch.multiple(torch.version, **versions),
            patch.object(torch.autocast, "__init__", cpu_autocast),
            driver.card,
        ):
            stack.enter_context(change)
        yield driver
