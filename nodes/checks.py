"""What every node checks before its work."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from comfy_api.latest import io

from ..dgpst.errors import InputError
from ..dgpst.settings import check_number
from .host.drift import required


def checked(execute: Callable[..., io.NodeOutput]) -> Callable[..., io.NodeOutput]:
    """For a node's `execute`. ComfyUI holds only typed numbers to a widget's range, and not linked ones."""

    @wraps(execute)
    @required()
    def run(cls: Any, **inputs: Any) -> io.NodeOutput:
        for widget in cls.SCHEMA.inputs:
            if isinstance(widget, io.Int.Input | io.Float.Input) and widget.id in inputs:
                assert widget.min is not None and widget.max is not None
                check_number(widget.id, inputs[widget.id], widget.min, widget.max)
        start, end = inputs.get("start_percent", 0), inputs.get("end_percent", 1)
        if start > end:
            raise InputError(
                f"start_percent {start:g} is above end_percent {end:g}, so this would never act; swap them."
            )
        return execute(cls, **inputs)

    return run
