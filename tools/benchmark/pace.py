"""The unit of work, and a meter for runs so long that the machine's pace changes under them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from statistics import harmonic_mean
from typing import Any

import psutil
import torch
from meter import Meter, seconds

from dgpst.models.devices import best_device
from dgpst.settings import DINOV2

SECONDS_BETWEEN_UNITS = 20


@cache
def unit_of_work() -> Callable[[], object]:
    """One fp32 pass of transformers' DINOv2-small at 518 px, warm."""
    from transformers import Dinov2Model

    plain: Any = Dinov2Model.from_pretrained(DINOV2)
    pixels = torch.rand(1, 3, 518, 518, device=best_device())
    unit = torch.inference_mode()(partial(plain.to(best_device()), pixels))
    unit()
    return unit


@dataclass(frozen=True)
class Reading:
    seconds: float
    unit: float
    """A unit's seconds meanwhile. On a GPU it is 1."""
    stages: dict[str, float]
    peak_bytes: int

    @property
    def units(self) -> float:
        return self.seconds / self.unit


class PacedMeter:
    """On a CPU it stops the process now and then, to time a unit. The stops are not counted."""

    def __init__(self) -> None:
        self._unit = unit_of_work() if best_device().type == "cpu" else None
        self._units, self._stopped = [seconds(self._unit) if self._unit else 1.0], 0.0
        self._lock, self._meter = threading.Lock(), Meter()

    def watch(self, pid: int) -> None:
        self._meter.watch(pid)
        if self._unit:
            threading.Thread(target=self._interrupt, args=[psutil.Process(pid), self._unit], daemon=True).start()

    def _interrupt(self, process: psutil.Process, unit: Callable[[], object]) -> None:
        with suppress(psutil.Error):
            while True:
                time.sleep(SECONDS_BETWEEN_UNITS)
                with self._lock:
                    process.suspend()
                    try:
                        self._units.append(seconds(unit))
                        self._stopped += self._units[-1]
                    finally:
                        process.resume()

    def read(self, stages: dict[str, float]) -> Reading:
        """Since the last reading. The stages were timed by the clock, so each loses its share of the stops."""
        with self._lock:
            whole, peak = self._meter.read()
            share, unit = 1 - self._stopped / whole, harmonic_mean(self._units)
            self._units, self._stopped = self._units[-1:], 0.0
        return Reading(whole * share, unit, {stage: took * share for stage, took in stages.items()}, peak)
