"""Reads the queued graph, and carries an inversion's checks to every sampler that its latent reaches.

A latent node makes a new tensor, which lacks the `Resume`, and a model that has passed none of our nodes lacks the
guard. Neither can be mended by a node that may be cached, so a step for each is put into the graph as it is queued.
"""

from collections.abc import Iterator
from typing import Any

from .drift import optional

Prompt = dict[str, dict[str, Any]]
Link = list[Any]

KEEP_RESUME, ADD_GUARD = "DGPST_KeepResume", "DGPST_AddGuard"
_INVERTED = ("DGPST_DDIMInverse", "DGPST_LatentInit", KEEP_RESUME)
_GUARDED = ("DGPST_Speed", "DGPST_StyleAdapter", ADD_GUARD)
_UNWATCHED = "a sampler is checked only if it is wired straight to DGPST's nodes"


def watch_queue() -> None:
    with optional(_UNWATCHED):
        from server import PromptServer

        # A script that only loads the nodes has no server.
        if server := getattr(PromptServer, "instance", None):
            server.add_on_prompt_handler(_on_prompt)


def _on_prompt(request: dict[str, Any]) -> dict[str, Any]:
    with optional(_UNWATCHED):
        carry_checks(request.get("prompt", {}))
    return request


def carry_checks(prompt: Prompt) -> None:
    """In place. A graph that is wired as the templates are stays as it is."""
    if not any(node.get("class_type") in _INVERTED for node in prompt.values()):
        return
    for key, node in list(prompt.items()):
        mixes = node.get("class_type") == "DGPST_LatentInit"
        if not mixes and not _samples(node):
            continue
        for socket, link in _links(prompt, node, "LATENT").items():
            source = _inversion(prompt, link, {key})
            if source and source != link:
                _insert(prompt, key, socket, KEEP_RESUME, latent=link, inverted=source)
        if not mixes and any(prompt[other].get("class_type") in _INVERTED for other in _upstream(prompt, key)):
            holder = next(iter(_links(prompt, node, "GUIDER").values()), [key])[0]
            for socket, link in _links(prompt, prompt[holder], "MODEL").items():
                if not any(prompt[other].get("class_type") in _GUARDED for other in _upstream(prompt, holder, "MODEL")):
                    _insert(prompt, holder, socket, ADD_GUARD, model=link)


def is_used(hidden: Any, output: int) -> bool:
    """Whether this output of the running node leads to anything that is saved or shown."""
    prompt = getattr(hidden, "prompt", None) or {}
    ends = [key for key, node in prompt.items() if getattr(_kind(node), "OUTPUT_NODE", False)]
    running = {*ends, *(key for end in ends for key in _upstream(prompt, end))}
    return any([hidden.unique_id, output] in prompt[key].get("inputs", {}).values() for key in running)


def _kind(node: dict[str, Any]) -> Any:
    from nodes import NODE_CLASS_MAPPINGS  # pyright: ignore[reportAttributeAccessIssue]

    return NODE_CLASS_MAPPINGS.get(node.get("class_type"))


def _samples(node: dict[str, Any]) -> bool:
    inputs, name = node.get("inputs", {}), node.get("class_type", "")
    return name not in _INVERTED and ("model" in inputs or "guider" in inputs or "sampler" in name.lower())


def _links(prompt: Prompt, node: dict[str, Any], kind: str | None = None) -> dict[str, Link]:
    """A node's connected sockets, or those that are given this kind of value."""
    inputs = node.get("inputs", {}).items()
    links = {name: link for name, link in inputs if isinstance(link, list) and len(link) == 2 and link[0] in prompt}
    if kind is None:
        return links
    outputs = {name: getattr(_kind(prompt[key]), "RETURN_TYPES", ())[n : n + 1] for name, (key, n) in links.items()}
    return {name: link for name, link in links.items() if list(outputs[name]) == [kind]}


def _upstream(prompt: Prompt, key: str, kind: str | None = None) -> Iterator[str]:
    seen, waiting = {key}, [key]
    while waiting:
        found = {link[0] for link in _links(prompt, prompt[waiting.pop()], kind).values()} - seen
        yield from found
        seen |= found
        waiting += found


def _inversion(prompt: Prompt, link: Link, passed: set[str]) -> Link | None:
    """The output of ours that a latent comes from, if it and all that was mixed into it are still noisy."""
    node = prompt[link[0]]
    if node.get("class_type") in _INVERTED:
        return link
    if _samples(node) or link[0] in passed:
        return None
    sources = [_inversion(prompt, other, {*passed, link[0]}) for other in _links(prompt, node, "LATENT").values()]
    return sources[0] if sources and all(sources) else None


def _insert(prompt: Prompt, key: str, socket: str, kind: str, **inputs: Link) -> None:
    prompt[f"{key}.{socket}"] = {"class_type": kind, "inputs": inputs}
    prompt[key]["inputs"][socket] = [f"{key}.{socket}", 0]
