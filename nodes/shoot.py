"""Instant Transfer on a Folder."""

from typing import get_args

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.errors import InputError
from ..dgpst.instant.look import Look
from ..dgpst.memo import digest
from ..dgpst.settings import DINOV2, FULL, SIZE, Amounts, Format, Take
from .checks import checked
from .host import folders, previews
from .host.networks import instant_engine
from .host.progress import progress_bar
from .host.sockets import to_image
from .looks import lending
from .schema import (
    CATEGORY,
    LINKS,
    TRANSFER_WORDS,
    amount_inputs,
    dinov2_input,
    instant_size_input,
    keep_complexion_input,
    keep_location_input,
    medium_input,
    people_inputs,
    reference_input,
    reference_mask_input,
    take_inputs,
    transparency_input,
)

MOST_PREVIEWS = 100


class InstantFolder(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_InstantFolder",
            display_name="Instant Transfer on a Folder",
            search_aliases=[f"batch {words}" for words in TRANSFER_WORDS],
            category=CATEGORY,
            description="Gives every picture of a folder the look of one reference, and saves each under its own name.",
            inputs=[
                reference_input(),
                io.Combo.Input(
                    "folder", options=folders.input_folders(), tooltip="A folder in ComfyUI's input folder."
                ),
                io.String.Input(
                    "save_in",
                    default="DGPST",
                    tooltip="A folder in ComfyUI's output folder. Results go to save_in/folder there.",
                ),
                *amount_inputs(),
                keep_complexion_input(),
                keep_location_input(),
                io.Boolean.Input(
                    "overwrite",
                    default=False,
                    tooltip="Also replace your own files, and results that you have edited.",
                ),
                instant_size_input(),
                dinov2_input(),
                reference_mask_input(),
                transparency_input("reference_transparency"),
                *people_inputs(),
                *take_inputs(),
                medium_input(),
                io.Combo.Input(
                    "format",
                    options=list(get_args(Format)),
                    optional=True,
                    tooltip="Of the results. same: each picture's own, and PNG for a HEIC, an AVIF or a GIF.",
                ),
                io.String.Input(
                    "sweep",
                    default="",
                    optional=True,
                    tooltip="Strengths to try, as in 0.3,0.6,1. Each picture is saved once for each, named with it.",
                ),
            ],
            outputs=[
                io.String.Output(
                    display_name="report", tooltip="Where the results are, which to check, and any file left out."
                ),
                io.Image.Output(display_name="before", tooltip="A small copy of the first picture, to compare."),
                io.Image.Output(display_name="after", tooltip="A small copy of its result."),
            ],
            hidden=LINKS,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> float:
        """A new NaN is never the same as the last: pictures may have been added, and results removed."""
        return float("nan")

    @classmethod
    @checked
    def execute(
        cls,
        reference: Tensor | Look,
        folder: str,
        save_in: str = "DGPST",
        strength: float = FULL.strength,
        colour: float = FULL.colour,
        light: float = FULL.light,
        keep_complexion: bool = False,
        keep_location: bool = False,
        overwrite: bool = False,
        size: int = SIZE,
        dinov2: str = DINOV2,
        reference_mask: Tensor | None = None,
        reference_transparency: Tensor | None = None,
        person: int = 0,
        reference_person: int = 0,
        take: Take = "all",
        part_amounts: str = "",
        medium: float = FULL.medium,
        format: Format = "png",
        sweep: str = "",
    ) -> io.NodeOutput:
        from ..dgpst.delivery.shoot import style_folder

        source, out = folders.input_file(folder), folders.output_folder(f"{save_in.strip() or '.'}/{folder}")
        look, lends = lending(cls.hidden, reference, reference_transparency, reference_mask)
        # The bar shows no picture, because the editor would keep that in place of the results.
        shown, first = [], []

        def on_result(_: object, picture: Tensor, result: Tensor) -> None:
            small = previews.shrunk(result, previews.RESULT_SIDE)
            if not first:
                first.extend([previews.shrunk(picture, previews.RESULT_SIDE), small])
            if len(shown) < MOST_PREVIEWS:
                shown.append(previews.saved(small, digest(small)))

        delivered = style_folder(
            instant_engine(dinov2),
            source,
            look,
            out,
            Amounts(strength, colour, light, medium),
            format=format,
            sweep=sweep,
            overwrite=overwrite,
            keep_location=keep_location,
            progress=progress_bar(1),
            on_result=on_result,
            remedy="switch on overwrite",
            check_path=folders.check_inside,
            keep_complexion=keep_complexion,
            size=size,
            reference_mask=lends,
            person=person or None,
            reference_person=reference_person or None,
            take=take,
            part_amounts=part_amounts,
        )
        if delivered.failures:
            raise InputError(str(delivered))
        sheets = [folders.named_output(path) for path in delivered.sheets]
        return io.NodeOutput(str(delivered), *map(to_image, first), ui={"images": [*shown, *sheets]})
