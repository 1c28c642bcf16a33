"""Lets a step finish, and its work be saved, when a run is told to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import note


@contextmanager
def deferred() -> Iterator[threading.Event]:
    """Set by Ctrl-C, or by a scheduler's SIGTERM. A second signal acts at once."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def defer(*_: object) -> None:
        note("Stopping after this step, to save it. Press Ctrl-C again to stop without saving.")
        stop.set()
        restore()

    before = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield stop
    finally:
        restore()
