"""A graph and its layout as plain data, for draw.js."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

_keys = count()


@dataclass(frozen=True)
class Output:
    node: int
    slot: int


@dataclass(frozen=True)
class Outside:
    """An input of the subgraph that the node is in."""

    name: str


@dataclass
class Node:
    kind: "str | Subgraph"
    title: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    """An `Output`, an `Outside` or a widget's value for each."""
    size: tuple[int, int] = (300, 0)
    """At least."""
    properties: dict[str, Any] = field(default_factory=dict)
    key: int = field(default_factory=lambda: next(_keys))

    def __getitem__(self, slot: int) -> Output:
        return Output(self.key, slot)


@dataclass
class Box:
    """Its items side by side or one below another. With a title, it is drawn as a group."""

    items: "tuple[Box | Node, ...]"
    across: bool
    heading: str | None


@dataclass
class Subgraph:
    name: str
    description: str
    inputs: list[str]
    result: Output
    layout: Box


def node(
    kind: str | Subgraph, title: str | None = None, at_least: tuple[int, int] = (300, 0), /, **inputs: Any
) -> Node:
    return Node(kind, title, {name: value for name, value in inputs.items() if value is not None}, at_least)


def row(*items: Box | Node, heading: str | None = None) -> Box:
    return Box(items, True, heading)


def column(*items: Box | Node, heading: str | None = None) -> Box:
    return Box(items, False, heading)


def number(title: str, value: float, least: float, most: float) -> Node:
    """A stock number, which has no bounds and steps by 1 unless its properties say otherwise."""
    whole = isinstance(value, int)
    made = node("PrimitiveInt" if whole else "PrimitiveFloat", title, (260, 0), value=value)
    made.properties = {"min": least, "max": most} | ({} if whole else {"precision": 2, "step": 0.05})
    return made
