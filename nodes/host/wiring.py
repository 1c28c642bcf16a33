"""Reads the queued graph, and carries an inversion's checks to every sampler that its latent reaches.

A latent node makes a new tensor, which lacks the `Resume`, and a model that has passed none of our nodes lacks the
guard. Neither can be mended by a node that may be cached, so a step for each is put into the graph as it is queued.
"""

from collections.abc import Callable, Iterator
from typing import Any

from .drift import optional

Prompt = dict[str, dict[str, Any]]
Link = list[Any]

KEEP_RESUME, ADD_GUARD = "DGPST_KeepResume", "DGPST_AddGuard"
_INVERTED = ("DGPST_DDIMInverse", "DGPST_LatentInit")
_ANY_TYPE = ("*", "COMFY_MATCHTYPE_V3")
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
    for key in list(prompt):
        if _may_be_inverted(prompt, key):
            (_add_guard if _samples(prompt[key]) else _keep_resume)(prompt, key)


def _may_be_inverted(prompt: Prompt, key: str) -> bool:
    """Whether an inversion's latent can reach this node unsampled. What a switch lets through shows only in the run."""
    sources = _upstream(prompt, key, "LATENT", through=lambda node: not _samples(node))
    return any(prompt[source].get("class_type") in _INVERTED for source in sources)


def _keep_resume(prompt: Prompt, key: str) -> None:
    if prompt[key].get("class_type") in (*_INVERTED, KEEP_RESUME):
        return
    given = dict(zip(("inverted", "also"), _links(prompt, prompt[key], "LATENT").values(), strict=False))
    for other, node in list(prompt.items()):
        for socket, link in _links(prompt, node).items():
            if link[0] == key and _type(prompt, link) == "LATENT" and other != (kept := f"{key}.{link[1]}"):
                node["inputs"][socket] = _insert(prompt, kept, KEEP_RESUME, latent=link, **given)


def _add_guard(prompt: Prompt, key: str) -> None:
    holder = _links(prompt, prompt[key]).get("guider", [key])[0]
    link = _links(prompt, prompt[holder], "MODEL").get("model")
    sources = _upstream(prompt, holder, "MODEL", through=lambda node: "model" in node.get("inputs", {}))
    if link and not any(prompt[source].get("class_type") in _GUARDED for source in sources):
        prompt[holder]["inputs"]["model"] = _insert(prompt, f"{holder}.model", ADD_GUARD, model=link)


def queued(hidden: Any) -> Prompt:
    """The graph that is running; empty where a node is called directly."""
    return getattr(hidden, "prompt", None) or {}


def own_inputs(hidden: Any) -> dict[str, Any]:
    return queued(hidden).get(getattr(hidden, "unique_id", ""), {}).get("inputs", {})


def lacks_close_up(hidden: Any) -> bool:
    """Whether the running Finish is given a styled crop of its original, but not that crop's `close_up`."""
    prompt, inputs = queued(hidden), own_inputs(hidden)
    if "styled" not in inputs:
        return False
    # An earlier Finish has brought its crop back to the whole frame.
    styled = {**prompt, "": {"inputs": {"styled": inputs["styled"]}}}
    sources = _upstream(styled, "", through=lambda node: node.get("class_type") != "DGPST_Finish")
    crops = [key for key in sources if prompt[key].get("class_type") == "DGPST_CloseUp"]
    crops = [key for key in crops if prompt[key]["inputs"].get("image") == inputs.get("original")]
    return bool(crops) and inputs.get("close_up", [None])[0] not in crops


def is_used(hidden: Any, output: int) -> bool:
    """Whether this output of the running node leads to anything that is saved or shown."""
    prompt = queued(hidden)
    ends = [key for key, node in prompt.items() if getattr(_kind(node), "OUTPUT_NODE", False)]
    running = {*ends, *(key for end in ends for key in _upstream(prompt, end))}
    return any([hidden.unique_id, output] in prompt[key].get("inputs", {}).values() for key in running)


def _kind(node: dict[str, Any]) -> Any:
    from nodes import NODE_CLASS_MAPPINGS  # pyright: ignore[reportAttributeAccessIssue]

    return NODE_CLASS_MAPPINGS.get(node.get("class_type"))


def _samples(node: dict[str, Any]) -> bool:
    inputs, name = node.get("inputs", {}), node.get("class_type", "")
    return name not in _INVERTED and ("model" in inputs or "guider" in inputs or "sampler" in name.lower())


def _type(prompt: Prompt, link: Link) -> str:
    kinds = getattr(_kind(prompt[link[0]]), "RETURN_TYPES", ())
    return str(kinds[link[1]]) if link[1] < len(kinds) else ""


def _links(prompt: Prompt, node: dict[str, Any], kind: str | None = None) -> dict[str, Link]:
    """A node's connected sockets, or those that may be given this kind of value."""
    inputs = node.get("inputs", {}).items()
    links = {name: link for name, link in inputs if isinstance(link, list) and len(link) == 2 and link[0] in prompt}
    return {name: link for name, link in links.items() if kind is None or _type(prompt, link) in (kind, *_ANY_TYPE)}


def _upstream(
    prompt: Prompt, key: str, kind: str | None = None, through: Callable[[dict[str, Any]], bool] = lambda _: True
) -> Iterator[str]:
    seen, waiting = {key}, [key]
    while waiting:
        found = {link[0] for link in _links(prompt, prompt[waiting.pop()], kind).values()} - seen
        yield from found
        seen |= found
        waiting += (source for source in found if through(prompt[source]))


def _insert(prompt: Prompt, key: str, kind: str, **inputs: Link) -> Link:
    prompt[key] = {"class_type": kind, "inputs": inputs}
    return [key, 0]
