"""The socket types and widgets that several nodes share."""

from comfy_api.latest import io

from ..dgpst.settings import DEFAULTS, DINOV2, FULL, SIZE
from .host.networks import dinov2_names

CATEGORY = "DGPST"
AdaptersSocket = io.Custom("DGPST_ADAPTERS")
RegionsSocket = io.Custom("DGPST_REGIONS")
"""Carries regions: each part's share of each pixel, as a tensor with a channel for each part."""


def size_input(tooltip: str) -> io.Int.Input:
    return io.Int.Input("size", default=SIZE, min=0, max=8192, step=16, tooltip=tooltip)


def fraction_input(name: str, default: float, tooltip: str, maximum: float = 1.0) -> io.Float.Input:
    return io.Float.Input(name, default=default, min=0.0, max=maximum, step=0.01, tooltip=tooltip)


def window_inputs() -> list[io.Input]:
    timeline = "on the model's timeline from pure noise (0) to clean (1). DGPST's sampling begins at 0.07."
    return [
        fraction_input("start_percent", 0.0, f"When it starts to act, {timeline}"),
        fraction_input("end_percent", 1.0, f"When it stops acting, {timeline}"),
    ]


def framing_input() -> io.Combo.Input:
    return io.Combo.Input(
        "framing",
        options=["whole", "centre_crop"],
        default=DEFAULTS.framing,
        tooltip="What CLIP sees of a picture that is not square: all of it, or the centre as in the paper.",
    )


def amount_inputs() -> list[io.Input]:
    return [
        fraction_input("strength", FULL.strength, "How far the picture moves to the new look. 0 returns it exactly."),
        fraction_input("colour", FULL.colour, "How much of the change in colour is taken."),
        fraction_input("light", FULL.light, "How much of the change in lightness is taken. 0 colourises."),
    ]


def transparency_input(name: str = "transparency") -> io.Mask.Input:
    return io.Mask.Input(
        name, optional=True, tooltip="Load Image's MASK, so that a cut-out's hidden pixels count for nothing."
    )


def dinov2_input() -> io.Combo.Input:
    return io.Combo.Input(
        "dinov2",
        options=dinov2_names(),
        default=DINOV2,
        tooltip="The network that matches the pictures: fetched once by name (88 MB), or a folder in models/dinov2.",
    )
