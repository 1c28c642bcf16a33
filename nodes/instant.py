"""The nodes that change a picture's own pixels: the instant transfer and the full-resolution finish."""

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.errors import InputError
from ..dgpst.imaging.finish import overlay
from ..dgpst.instant.look import Look
from ..dgpst.regions.close_up import CloseUp
from ..dgpst.settings import DINOV2, FINISH_FIT, FULL, SIZE, Amounts, Fit, Take
from .checks import checked
from .host.networks import instant_engine
from .host.painting import selected
from .host.progress import progress_bar
from .host.sockets import from_image, to_image
from .host.wiring import lacks_close_up
from .looks import lending
from .schema import (
    CATEGORY,
    LINKS,
    TRANSFER_WORDS,
    CloseUpSocket,
    RegionsSocket,
    amount_inputs,
    dinov2_input,
    fraction_input,
    instant_size_input,
    keep_complexion_input,
    medium_input,
    people_inputs,
    reference_input,
    reference_mask_input,
    take_inputs,
    transparency_input,
)

ONLY_HERE = "Only the white area of this mask changes. The black area stays exactly as it is."


class InstantTransfer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        own_parts = "From Portrait Regions, to use your corrected map of hair, skin and the rest."
        return io.Schema(
            node_id="DGPST_InstantTransfer",
            display_name="Instant Portrait Transfer",
            search_aliases=[*TRANSFER_WORDS, "recolor", "recolour", "colorize", "colourise", "makeup", "hair color"],
            category=CATEGORY,
            description="Gives a portrait the colour and light of a reference: hair from hair, skin from skin, and so "
            "on. Size and detail stay.",
            inputs=[
                io.Image.Input("content", tooltip="The portrait to change, at any size."),
                reference_input(),
                *amount_inputs(),
                keep_complexion_input(),
                io.Boolean.Input(
                    "steady",
                    default=False,
                    tooltip="Turn on when the pictures are frames of a video, so that colours do not flicker.",
                ),
                instant_size_input(),
                dinov2_input(),
                io.Mask.Input("content_mask", optional=True, tooltip=ONLY_HERE),
                reference_mask_input(),
                transparency_input("content_transparency"),
                transparency_input("reference_transparency"),
                RegionsSocket.Input("content_regions", optional=True, tooltip=own_parts),
                RegionsSocket.Input("reference_regions", optional=True, tooltip=own_parts),
                *people_inputs(),
                *take_inputs(),
                medium_input(),
            ],
            outputs=[io.Image.Output(tooltip="The portrait in its new look. A cut-out keeps its transparency.")],
            hidden=LINKS,
        )

    @classmethod
    @checked
    def execute(
        cls,
        content: Tensor,
        reference: Tensor | Look,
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
        person: int = 0,
        reference_person: int = 0,
        take: Take = "all",
        part_amounts: str = "",
        medium: float = FULL.medium,
    ) -> io.NodeOutput:
        content, mask = selected(cls.hidden, content, "content_transparency", content_transparency, content_mask)
        look, lends = lending(cls.hidden, reference, reference_transparency, reference_mask)
        result = instant_engine(dinov2).transfer(
            content,
            look,
            Amounts(strength, colour, light, medium),
            keep_complexion=keep_complexion,
            size=size,
            steady=steady,
            content_mask=mask,
            reference_mask=lends,
            content_regions=content_regions,
            reference_regions=reference_regions,
            progress=progress_bar(len(content)),
            person=person or None,
            reference_person=reference_person or None,
            take=take,
            part_amounts=part_amounts,
        )
        return io.NodeOutput(to_image(result))


class Finish(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_Finish",
            display_name="Full-Resolution Finish",
            search_aliases=["restore detail", "keep detail", "guided filter"],
            category=CATEGORY,
            description="Puts the colour and light of a small styled picture onto the full-size original, which stays "
            "sharp.",
            inputs=[
                # A bypassed node hands on its first picture.
                io.Image.Input("styled", tooltip="The picture in its new look, at any size."),
                io.Image.Input("original", tooltip="The same frame at full size."),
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
                CloseUpSocket.Input(
                    "close_up", optional=True, tooltip="From Close-Up on Small Faces, if its crop was styled."
                ),
                io.Boolean.Input(
                    "raw",
                    default=False,
                    optional=True,
                    tooltip="Keep the styled picture's own pixels and size, with any pencil or brush strokes. The mask "
                    "and the transparency still apply.",
                ),
                medium_input("the styled picture's"),
            ],
            outputs=[io.Image.Output(tooltip="The original in the new look. A cut-out keeps its transparency.")],
            hidden=LINKS,
        )

    @classmethod
    @checked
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
        close_up: CloseUp | None = None,
        raw: bool = False,
        medium: float = FULL.medium,
    ) -> io.NodeOutput:
        if lacks_close_up(cls.hidden):
            raise InputError("The styled picture may be a crop; connect close_up from the original's Close-Up node.")
        amounts, fit = Amounts(strength, colour, light, medium), Fit(radius, edge, detail)
        original, mask = selected(cls.hidden, original, "transparency", transparency, mask)
        close_up, styled = close_up or CloseUp(), from_image(styled)
        if raw:
            return io.NodeOutput(to_image(overlay(close_up.cut(original), styled, amounts, close_up.cut(mask))))
        return io.NodeOutput(to_image(close_up.finish(original, styled, amounts, mask, fit)))
