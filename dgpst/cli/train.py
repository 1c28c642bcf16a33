"""`dgpst train`."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from ..settings import Recipe
from .engines import judge_source
from .extras import require


def train(given: Namespace) -> int:
    recipe = Recipe(**{field.name: getattr(given, field.name) for field in fields(Recipe)})
    require("train", "Training")
    from ..training import loop

    named: dict[str, Any] = {field.name: getattr(given, field.name) for field in fields(loop.Inputs)}
    named["lpips"] = judge_source(given, "lpips")
    loop.train(recipe, loop.Inputs(**named), given.out, given.resume, given.precision, given.device)
    return 0
