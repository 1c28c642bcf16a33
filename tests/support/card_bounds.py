"""How far a run on a card may lie from the same on the CPU in fp32."""

import torch

from support import relative_error
from support.card_graph import every_node

SAME = 1e-4
"""In the same types, only the order of sums may differ."""
FP16, BF16 = (16 * torch.finfo(dtype).eps for dtype in (torch.float16, torch.bfloat16))
"""Rounding adds up as the root of the number of layers, and there are a few hundred."""
AFTER_BF16_WARP = 0.3
"""The command's warp has the usual temperature, at which a bf16 VAE's rounding tips some matches of the stand-ins'
features. Its input is 1.8 from its result. The cards without that VAE are held to the bounds above."""
OTHER_STROKES = 0.5
"""The medium chooses among patches, so in another type some lie elsewhere. In the same type it is held to SAME."""
BY_DINOV2 = {"hair", "instant", "video", "video file", "folder", "dinov2 warp", "finish"}


def following(*keys):
    """These nodes of the graph, and all that take from them."""
    found = set(keys)
    for other, node in every_node().items():
        if any(isinstance(link, list) and link[0] in found for link in node["inputs"].values()):
            found.add(other)
    return found


def beyond(found, expected, bound):
    """The nodes with an output that is further off than `bound` of the node's name allows."""
    errors = {
        (key, index): relative_error(*map(torch.atleast_2d, pair))
        for key, tensors in expected.tensors.items()
        for index, pair in enumerate(zip(found.tensors[key], tensors, strict=True))
        if not torch.equal(*pair)
    }
    return {place: error for place, error in errors.items() if not error < bound(place[0])}


def half_precision(key):
    """A node's bound on a card where ComfyUI runs the VAE in bf16."""
    if key == "marks":
        return OTHER_STROKES
    return BF16 if key in following("clean", "warp") else FP16 if key in BY_DINOV2 else SAME


def check_pictures(pictures, expected, instant, diffusion):
    """The command's, within these bounds."""
    for name, bound in (("instant", instant), ("diffusion", diffusion)):
        # The files have 8 bits, so the least difference may tip a value by one level.
        error = (pictures[name] - expected[name]).abs().sub(1.01 / 255).clamp(min=0)
        assert relative_error(expected[name] + error, expected[name]) < bound
    for name in ("regions", "parser"):
        assert (pictures[name] != expected[name]).float().mean() < instant
    assert len(expected["regions"].unique()) > 3
