"""A run's folder: the weights, and what resuming needs beside them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from ..diffusion.checkpoint import OWN_NAME, Checkpoint, check_version, save_checkpoint
from ..errors import InputError
from ..files.atomic import check_writable, replacing
from ..models.weights import WEIGHT_SUFFIXES, read_weights
from ..settings import Recipe
from .origin import Origin, untrained_print

STATE_NAME = "resume.state"
STATE_VERSION = 1
_FREE = ("steps", "batch", "accumulate", "save_every", "checkpointing")
"""What a resumed run may change: none of it changes an update, so long as the whole batch stays."""


@dataclass(frozen=True)
class RunFolder:
    path: Path
    recipe: Recipe
    whole_batch: int
    origin: Origin

    def check(self, resume: bool) -> dict[str, Any] | None:
        """The state to go on from, if any. Refuses whatever would write over another run or another's weights."""
        file = self.path / STATE_NAME
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --out is a folder for the weights.")
        check_writable(self.path)
        if not file.exists():
            if taken := [path for path in self.path.glob("*") if path.suffix.lower() in WEIGHT_SUFFIXES]:
                raise InputError(f"{self.path} already holds weights ({taken[0].name}); choose a new folder.")
            return None
        if not resume:
            raise InputError(f"{self.path} already holds a run; add --resume to go on with it, or choose a new folder.")
        state: dict[str, Any] = read_weights(file)
        check_version(file, state.get("version"), STATE_VERSION)
        for name, value in self._fixed().items():
            if (before := state["recipe"][name]) != value:
                raise InputError(
                    f"The run in {self.path} has {name.replace('_', ' ')} {before}, not {value}; "
                    "resume it as it began, or start a new folder from it with --weights."
                )
        if "origin" in state:
            self.origin.check_continues(Origin(**state["origin"]), self.path)
        return state

    def check_passed_on(self, state: dict[str, Any], weights: Checkpoint, were_named: bool) -> None:
        """The state holds only what is being trained. If the weights file is gone, the rest must be given again."""
        same = state["untrained"] == untrained_print(weights, self.recipe.stage) if "untrained" in state else were_named
        if not same:
            raise InputError(
                f"{self.path / OWN_NAME} is gone or was replaced, and with it the other stage's weights; "
                "put it back, or remove it and give the --weights or --ip-adapter that the run began with."
            )

    def save(self, step: int, states: dict[str, Any], weights: Checkpoint) -> None:
        """The state goes first, so that wherever this is cut off, a resumed run can write the weights again."""
        state = {"version": STATE_VERSION, "step": step, "recipe": self._fixed(), "parts": states}
        state |= {"origin": asdict(self.origin), "untrained": untrained_print(weights, self.recipe.stage)}
        with replacing(self.path / STATE_NAME, RuntimeError) as partial:
            torch.save(state, partial)
        save_checkpoint(weights, self.path / OWN_NAME, {"stage": str(self.recipe.stage), "step": str(step)})

    def _fixed(self) -> dict[str, Any]:
        fixed = {name: value for name, value in asdict(self.recipe).items() if name not in _FREE}
        return fixed | {"whole_batch": self.whole_batch}
