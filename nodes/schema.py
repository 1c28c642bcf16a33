"""The socket types and widgets that several nodes share."""

from comfy_api.latest import io

from ..dgpst.instant.policy import TAKEABLE, TAKES
from ..dgpst.settings import DEFAULTS, DINOV2, FULL, RANGES, SIZE
from .host.networks import dinov2_names

CATEGORY = "DGPST"
LINKS = [io.Hidden.prompt, io.Hidden.unique_id]
"""The hidden inputs of a node that looks at how it is wired."""
AdaptersSocket = io.Custom("DGPST_ADAPTERS")
RegionsSocket = io.Custom("DGPST_REGIONS")
"""Carries regions: each part's share of each pixel, as a tensor with a channel for each part."""
CloseUpSocket = io.Custom("DGPST_CLOSE_UP")
LookSocket = io.Custom("DGPST_LOOK")
TRANSFER_WORDS = ["style transfer", "color match", "colour match", "color transfer", "color grade"]
"""What people type into the node search for the pack's main job."""
GROUPS = "The first choice in a group downloads a model (156 MB)."


def size_input(tooltip: str) -> io.Int.Input:
    return io.Int.Input("size", default=SIZE, min=0, max=8192, step=16, tooltip=tooltip)


def fraction_input(name: str, default: float, tooltip: str, maximum: float = 1.0) -> io.Float.Input:
    return io.Float.Input(name, default=default, min=0.0, max=maximum, step=0.01, tooltip=tooltip)


def count_input(name: str, tooltip: str) -> io.Int.Input:
    """For one of the diffusion method's settings."""
    least, most = map(int, RANGES[name])
    return io.Int.Input(name, default=getattr(DEFAULTS, name), min=least, max=most, tooltip=tooltip)


def window_inputs() -> list[io.Input]:
    timeline = "from pure noise (0) to the finished picture (1). Sampling starts at 0.07, so lower values act like 0."
    return [
        fraction_input("start_percent", 0.0, f"When it starts to act, {timeline}"),
        fraction_input("end_percent", 1.0, f"When it stops acting, {timeline}"),
    ]


def instant_size_input() -> io.Int.Input:
    return size_input(
        "The resolution (short side) at which new colours are worked out, up to 2048; 0 uses the picture's own. Raise "
        "it if colour spills over fine edges. The result always has the portrait's size."
    )


def take_inputs() -> list[io.Input]:
    return [
        io.Combo.Input(
            "take",
            options=list(TAKES),
            optional=True,
            tooltip="all: the whole look. grade: only exposure, white balance, toning and the backdrop, so that each "
            "person stays as they are. makeup: only lips, lids and cheeks.",
        ),
        io.String.Input(
            "part_amounts",
            default="",
            optional=True,
            tooltip=f"How much single parts take, from 0 to 1, as in hair=0,lips=0.5. They are {', '.join(TAKEABLE)}.",
        ),
    ]


def medium_input(whose: str = "the reference's") -> io.Float.Input:
    tooltip = f"At 1, the picture is repainted with {whose} own marks: pencil, brush strokes, paper or grain."
    return io.Float.Input("medium", default=FULL.medium, min=0.0, max=1.0, step=0.01, optional=True, tooltip=tooltip)


def keep_complexion_input() -> io.Boolean.Input:
    return io.Boolean.Input(
        "keep_complexion",
        default=False,
        tooltip="The person keeps their own skin tone, under the reference's white balance and saturation.",
    )


def reference_mask_input() -> io.Mask.Input:
    return io.Mask.Input(
        "reference_mask", optional=True, tooltip="Colours are taken only from the white area of this mask."
    )


def person_input(tooltip: str, name: str = "person") -> io.Int.Input:
    return io.Int.Input(name, default=0, min=0, max=999, optional=True, tooltip=tooltip)


def people_inputs() -> list[io.Input]:
    return [
        person_input(f"Only this person changes, counted from the left, from 1. 0 changes the whole picture. {GROUPS}"),
        reference_person_input(),
    ]


def reference_person_input() -> io.Int.Input:
    return person_input(
        f"Whose look is taken from a reference of several, counted from the left. 0 is the largest. {GROUPS}",
        "reference_person",
    )


def reference_input(optional: bool = False) -> io.Input:
    tooltip = "The portrait to take the look from, or a look from Make Look or Load Look."
    return io.MultiType.Input("reference", [io.Image, LookSocket], optional=optional, tooltip=tooltip)


def keep_location_input() -> io.Boolean.Input:
    tooltip = "Keep GPS and place names, which are otherwise dropped."
    return io.Boolean.Input("keep_location", default=False, tooltip=tooltip)


def saved_name_input(default: str) -> io.String.Input:
    tooltip = "In ComfyUI's output folder. A number is added, so that nothing is replaced."
    return io.String.Input("name", default=default, tooltip=tooltip)


def framing_input() -> io.Combo.Input:
    return io.Combo.Input(
        "framing",
        options=["whole", "centre_crop"],
        default=DEFAULTS.framing,
        tooltip="How much of a picture that is not square is looked at: all of it, or only the middle square, as in "
        "the paper.",
    )


def amount_inputs() -> list[io.Input]:
    return [
        fraction_input(
            "strength", FULL.strength, "How much of the new look is applied. 0 leaves the picture as it is."
        ),
        fraction_input("colour", FULL.colour, "How much hue and saturation change. At 0, only the brightness changes."),
        fraction_input(
            "light",
            FULL.light,
            ("How much brightness and contrast change. At 0, only the colours change, which colourises a grey photo."),
        ),
    ]


def transparency_input(name: str = "transparency") -> io.Mask.Input:
    return io.Mask.Input(
        name,
        optional=True,
        tooltip="From Load Portrait, or Load Image's MASK. A cut-out's transparent areas then stay transparent, and "
        "their colours are ignored.",
    )


def dinov2_input() -> io.Combo.Input:
    return io.Combo.Input(
        "dinov2",
        options=dinov2_names(),
        default=DINOV2,
        tooltip="The model that recognises hair, skin and the rest. The default downloads itself once (88 MB); "
        "folders in models/dinov2 are listed too.",
    )


def mask_outputs() -> list[io.Output]:
    return [
        io.Mask.Output(display_name="selection", tooltip="White where you painted; all white if you did not."),
        io.Mask.Output(display_name="transparency", tooltip="White where a cut-out is transparent."),
    ]
