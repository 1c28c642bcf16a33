"""Times work, and measures a process's memory."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from statistics import median

import psutil
import torch


class Meter:
    """Time and peak resident memory of a process, from one reading to the next."""

    def __init__(self) -> None:
        self._since, self._peak = time.monotonic(), 0

    def watch(self, pid: int) -> None:
        def poll(process: psutil.Process) -> None:
            try:
                while True:
                    self._peak = max(self._peak, process.memory_info().rss)
                    time.sleep(0.02)
            except psutil.Error:
                return

        threading.Thread(target=poll, args=[psutil.Process(pid)], daemon=True).start()

    def read(self) -> tuple[float, int]:
        reading, self._since, self._peak = (time.monotonic() - self._since, self._peak), time.monotonic(), 0
        return reading


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def in_turn(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """The median seconds of each. They take turns, so that a machine whose pace changes slows them alike."""
    return [median(times) for times in zip(*([seconds(work) for work in works] for _ in range(rounds)), strict=True)]


def dgpst(*words: object) -> tuple[float, int]:
    """The seconds and the peak bytes of the command's whole process."""
    meter, arguments = Meter(), [sys.executable, "-m", "dgpst", *map(str, words)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        meter.watch(process.pid)
        said, _ = process.communicate()
    if process.returncode:
        raise RuntimeError(said)
    return meter.read()
