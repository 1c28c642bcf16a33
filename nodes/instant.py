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

ONLY_HERE = "Only this part changes; beyond it the pixels stay bit for bit."


class InstantTransfer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        own_parts = "From Portrait Regions, in place of the parts that the node finds itself."
        return io.Schema(
            node_id="DGPST_InstantTransfer",
            display_name="Instant Portrait Transfer",
            category=CATEGORY,
            description="Gives a portrait the look of the reference, part by part, on its own pixels.",
            inputs=[
                io.Image.Input("content", tooltip="The portrait, at any size. The result has the same."),
                io.Image.Input("reference", tooltip="The portrait whose look it takes."),
                *amount_inputs(),
                io.Boolean.Input(
                    "keep_complexion", default=False, tooltip="Take the reference's light and grade, not its skin tone."
                ),
                io.Boolean.Input(
                    "steady", default=False, tooltip="The batch is a clip: no flicker, and fades and cuts survive."
                ),
                size_input("The short side that regions are worked out at. 0 keeps the picture's own, which is slow."),
                dinov2_input(),
                io.Mask.Input("content_mask", optional=True, tooltip=ONLY_HERE),
                io.Mask.Input("reference_mask", optional=True, tooltip="Only this part of the reference lends colour."),
                transparency_input("content_transparency"),
                transparency_input("reference_transparency"),
                RegionsSocket.Input("content_regions", optional=True, tooltip=own_parts),
                RegionsSocket.Input("reference_regions", optional=True, tooltip=own_parts),
            ],
            outputs=[io.Image.Output(tooltip="The styled portrait, with the content's alpha if it has any.")],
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
            description="Carries the colour and light of a small styled picture onto the original's own pixels.",
            inputs=[
                io.Image.Input("original", tooltip="The picture at full size."),
                io.Image.Input("styled", tooltip="The same frame in its new look, from any sampler, at any size."),
                *amount_inputs(),
                io.Int.Input(
                    "radius",
                    default=FINISH_FIT.radius,
                    min=1,
                    max=64,
                    tooltip="In pixels of the styled picture. Larger ignores more of its small drift and blotches.",
                ),
                io.Float.Input(
                    "edge",
                    default=FINISH_FIT.edge,
                    min=0.005,
                    max=0.5,
                    step=0.005,
                    tooltip="Contrast below this is the original's texture; above it, the styled picture decides.",
                ),
                fraction_input(
                    "detail",
                    FINISH_FIT.detail,
                    "How much texture stays. 0, with radius 8, is the authors' guided filter.",
                ),
                io.Mask.Input("mask", optional=True, tooltip=ONLY_HERE),
                transparency_input(),
            ],
            outputs=[io.Image.Output(tooltip="The original in the new look, with its alpha if it has any.")],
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
