"""Remembers what was worked out for the last few pictures, so that a repeated one is analysed once."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from torch import Tensor

Value = TypeVar("Value")


def digest(tensor: Tensor | None) -> Hashable:
    if tensor is None:
        return None
    return tensor.shape, hashlib.sha256(tensor.detach().cpu().contiguous().numpy().data).digest()


class Memo(Generic[Value]):
    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.RLock()
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            self._values.move_to_end(key)
            if len(self._values) > self._capacity:
                self._values.popitem(last=False)
            return self._values[key]
