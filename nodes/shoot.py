"""Instant Transfer on a Folder."""

from functools import partial
from typing import TYPE_CHECKING

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.errors import InputError
from ..dgpst.files.folders import passed_over
from ..dgpst.imaging.images import check_lends
from ..dgpst.instant.policy import Taking
from ..dgpst.settings import DINOV2, FULL, SIZE, Amounts, Take
from .checks import checked
from .host import folders, painting, previews
from .host.networks import instant_engine
from .host.progress import picture_progress
from .host.sockets import to_image
from .schema import (
    CATEGORY,
    LINKS,
    TRANSFER_WORDS,
    amount_inputs,
    dinov2_input,
    instant_size_input,
    keep_complexion_input,
    medium_input,
    people_inputs,
    reference_mask_input,
    take_inputs,
    transparency_input,
)

if TYPE_CHECKING:
    from ..dgpst.files.jobs import Job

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
                io.Image.Input("reference", tooltip="The portrait to take the look from."),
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
                io.Boolean.Input(
                    "keep_location", default=False, tooltip="Keep GPS and place names, which are otherwise dropped."
                ),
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
            ],
            outputs=[
                io.String.Output(display_name="report", tooltip="Where the results are, and any file left out."),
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
        reference: Tensor,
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
    ) -> io.NodeOutput:
        from ..dgpst.files.jobs import attempt, plan
        from ..dgpst.files.reading import read_picture

        amounts, source = Amounts(strength, colour, light, medium), folders.input_file(folder)
        look, lends = painting.selected(
            cls.hidden, reference, "reference_transparency", reference_transparency, reference_mask
        )
        check_lends(look, lends)
        Taking.of(take, part_amounts)
        out = folders.output_folder(f"{save_in.strip() or '.'}/{folder}")
        jobs = plan(source, None, out, overwrite=overwrite, remedy="switch on overwrite")
        engine, progress = instant_engine(dinov2), picture_progress(len(jobs))
        lender = engine.lender(look, reference_person or None, lends, size)
        notes, shown, first = [passed_over(source)], [], []

        def work(job: "Job", number: int) -> None:
            picture = read_picture(folders.input_file(f"{folder}/{job.content.name}"))
            result = engine.transfer(
                picture,
                look if medium else lender,
                amounts,
                keep_complexion=keep_complexion,
                size=size,
                reference_mask=lends,
                person=person or None,
                reference_person=reference_person or None,
                take=take,
                part_amounts=part_amounts,
            )
            job.write(result, picture, keep_location)
            notes.extend(picture.notes)
            small = previews.shrunk(result, previews.RESULT_SIDE)
            if not first:
                first.extend([previews.shrunk(picture.pixels, previews.RESULT_SIDE), small])
            if len(shown) < MOST_PREVIEWS:
                shown.append(previews.saved(small, previews.stamp(job.out)))
            progress(number, small)

        failures = []
        for number, job in enumerate(jobs, start=1):
            if failure := attempt(partial(work, job, number), job.content):
                failures.append(failure)
                progress(number, None)
        saved = f"{len(jobs) - len(failures)} of {len(jobs)} pictures were saved in {out}."
        report = "\n".join(filter(None, [saved, *failures, *notes]))
        if failures:
            raise InputError(report)
        return io.NodeOutput(report, *map(to_image, first), ui={"images": shown})
