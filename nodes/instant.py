"""The nodes that change a picture's own pixels: the instant transfer and the full-resolution finish."""

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.imaging.finish import finish
from ..dgpst.settings import DINOV2, FINISH_FIT, FULL, SIZE, Amounts, Fit
from .host.drift import required
from .host.networks import instant_engine
from .host.progress import progress_bar
from .host.sockets import from_image, from_mask, to_image
from .schema import CATEGORY, RegionsSocket, amount_inputs, dinov2_input, fraction_input, size_input, transparency_input

ONLY_HERE = "Only the white area of this mask changes. The black area stays exactly as it is."


class InstantTransfer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        own_parts = "From Portrait Regions, to use your corrected map of hair, skin and the rest."
        return io.Schema(
            node_id="DGPST_InstantTransfer",
            display_name="Instant Portrait Transfer",
            category=CATEGORY,
            description="Gives a portrait the colour and light of a reference: hair from hair, skin from skin, and so "
            "on. Size and detail stay.",
            inputs=[
                io.Image.Input("content", tooltip="The portrait to change, at any size."),
                io.Image.Input("reference", tooltip="The portrait to take the look from."),
                *amount_inputs(),
                io.Boolean.Input(
                    "keep_complexion",
                    default=False,
                    tooltip="The person keeps their own skin tone, under the reference's white balance and saturation.",
                ),
                io.Boolean.Input(
                    "steady",
                    default=False,
                    tooltip="Turn on when the pictures are frames of a video, so that colours do not flicker.",
                ),
                size_input(
                    "How closely new colours follow fine edges, as a short side in pixels. Higher is slower, and 0 "
                    "uses the picture's own. The result always has the portrait's size."
                ),
                dinov2_input(),
                io.Mask.Input("content_mask", optional=True, tooltip=ONLY_HERE),
                io.Mask.Input(
                    "reference_mask", optional=True, tooltip="Colours are taken only from the white area of this mask."
                ),
                transparency_input("content_transparency"),
                transparency_input("reference_transparency"),
                RegionsSocket.Input("content_regions", optional=True, tooltip=own_parts),
                RegionsSocket.Input("reference_regions", optional=True, tooltip=own_parts),
            ],
            outputs=[io.Image.Output(tooltip="The portrait in its new look. A cut-out keeps its transparency.")],
        )

    @classmethod
    @required()
    def execute(
        cls,
        content: Tensor,
        reference: Tensor,
        strength: float = FULL.strength,
        colour: float = FULL.colour,
        light: float = FULL.light,
        keep_complexion: bool = False,
        steady: bool = False,
        size: int = SIZE,
        dinov2: str = DINOV2,
        content_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        content_transparency: Tensor | None = None,
        reference_transparency: Tensor | None = None,
        content_regions: Tensor | None = None,
        reference_regions: Tensor | None = None,
    ) -> io.NodeOutput:
        result = instant_engine(dinov2).transfer(
            from_image(content, content_transparency),
            from_image(reference, reference_transparency),
            Amounts(strength, colour, light),
            keep_complexion=keep_complexion,
            size=size,
            steady=steady,
            content_mask=from_mask(content_mask),
            reference_mask=from_mask(reference_mask),
            content_regions=content_regions,
            reference_regions=reference_regions,
            progress=progress_bar(len(content)),
        )
        return io.NodeOutput(to_image(result))


class Finish(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_Finish",
            display_name="Full-Resolution Finish",
            category=CATEGORY,
            description="Puts the colour and light of a small styled picture onto the full-size original, which stays "
            "sharp.",
            inputs=[
                io.Image.Input("original", tooltip="The picture at full size."),
                io.Image.Input("styled", tooltip="The same picture in its new look, at any size, but not cropped."),
                *amount_inputs(),
                io.Int.Input(
                    "radius",
                    default=FINISH_FIT.radius,
                    min=1,
                    max=64,
                    tooltip="How widely the new colours are smoothed, in pixels of the styled picture. Raise it if "
                    "you see blotches or doubled edges.",
                ),
                io.Float.Input(
                    "edge",
                    default=FINISH_FIT.edge,
                    min=0.005,
                    max=0.5,
                    step=0.005,
                    tooltip="How strong an edge must be to stop colour from spreading across it. Lower it if colours "
                    "bleed; raise it if the result is noisy.",
                ),
                fraction_input(
                    "detail",
                    FINISH_FIT.detail,
                    "How much of the original's fine texture stays, such as pores and grain. 0 smooths it away.",
                ),
                io.Mask.Input("mask", optional=True, tooltip=ONLY_HERE),
                transparency_input(),
            ],
            outputs=[io.Image.Output(tooltip="The original in the new look. A cut-out keeps its transparency.")],
        )

    @classmethod
    @required()
    def execute(
        cls,
        original: Tensor,
        styled: Tensor,
        strength: float = FULL.strength,
        colour: float = FULL.colour,
        light: float = FULL.light,
        radius: int = FINISH_FIT.radius,
        edge: float = FINISH_FIT.edge,
        detail: float = FINISH_FIT.detail,
        mask: Tensor | None = None,
        transparency: Tensor | None = None,
    ) -> io.NodeOutput:
        amounts, fit = Amounts(strength, colour, light), Fit(radius, edge, detail)
        result = finish(from_image(original, transparency), from_image(styled), amounts, from_mask(mask), fit)
        return io.NodeOutput(to_image(result))
