"""Instant Transfer on a Video, and Video Frame. Both read the file themselves, a frame at a time."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.errors import InputError
from ..dgpst.instant.look import Look
from ..dgpst.settings import DINOV2, FULL, SIZE, Amounts, Take
from .checks import checked
from .host import folders, previews
from .host.networks import instant_engine
from .host.progress import progress_bar
from .host.sockets import from_selection, to_image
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
    saved_name_input,
    take_inputs,
    transparency_input,
)

if TYPE_CHECKING:
    from ..dgpst.files.video import Video


class InstantVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_InstantVideo",
            display_name="Instant Transfer on a Video",
            search_aliases=[f"video {words}" for words in TRANSFER_WORDS],
            category=CATEGORY,
            description="Gives a video of any length the look of a reference, and saves it with its sound and timing.",
            inputs=[
                _video_input(),
                reference_input(),
                saved_name_input("DGPST/video"),
                *amount_inputs(),
                keep_complexion_input(),
                keep_location_input(),
                instant_size_input(),
                dinov2_input(),
                io.Mask.Input("content_mask", optional=True, tooltip="In every frame, only this area changes."),
                reference_mask_input(),
                transparency_input("reference_transparency"),
                *people_inputs(),
                *take_inputs(),
                medium_input(),
            ],
            outputs=[
                io.String.Output(display_name="report", tooltip="Where the result is."),
                io.Image.Output(display_name="before", tooltip="A small copy of a bright frame, to compare."),
                io.Image.Output(display_name="after", tooltip="A small copy of its result."),
            ],
            hidden=LINKS,
            is_output_node=True,
        )

    @classmethod
    @checked
    def execute(
        cls,
        video: Any,
        reference: Tensor | Look,
        name: str = "DGPST/video",
        strength: float = FULL.strength,
        colour: float = FULL.colour,
        light: float = FULL.light,
        keep_complexion: bool = False,
        keep_location: bool = False,
        size: int = SIZE,
        dinov2: str = DINOV2,
        content_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        reference_transparency: Tensor | None = None,
        person: int = 0,
        reference_person: int = 0,
        take: Take = "all",
        part_amounts: str = "",
        medium: float = FULL.medium,
    ) -> io.NodeOutput:
        from ..dgpst.delivery.video import style_video

        source, out = _opened(video), folders.unused_output(name, ".mp4")
        look, lends = lending(cls.hidden, reference, reference_transparency, reference_mask)
        shown: list[Tensor] = []

        def on_result(frame: Tensor, result: Tensor) -> None:
            # Not the black that a clip may start with.
            if not shown or frame[..., ::8, ::8].std() > 1.2 * shown[0].std():
                shown[:] = (previews.shrunk(x, previews.RESULT_SIDE) for x in (frame, result))

        style_video(
            instant_engine(dinov2),
            source,
            look,
            out,
            Amounts(strength, colour, light, medium),
            content_mask=from_selection(content_mask),
            keep_location=keep_location,
            progress=progress_bar(1),
            on_result=on_result,
            keep_complexion=keep_complexion,
            size=size,
            reference_mask=lends,
            person=person or None,
            reference_person=reference_person or None,
            take=take,
            part_amounts=part_amounts,
        )
        ui = {"images": [folders.named_output(out)], "animated": (True,)}
        return io.NodeOutput(f"The video was saved as {out}.", *map(to_image, shown), ui=ui)


class VideoFrame(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_VideoFrame",
            display_name="Video Frame",
            search_aliases=["keyframe", "still from video"],
            category=CATEGORY,
            description="Takes one upright frame from a video, without loading the others.",
            inputs=[
                _video_input(),
                io.Float.Input("seconds", default=0.0, min=0.0, max=86400.0, step=0.01, tooltip="From its start."),
            ],
            outputs=[io.Image.Output(tooltip="The frame.")],
        )

    @classmethod
    @checked
    def execute(cls, video: Any, seconds: float = 0.0) -> io.NodeOutput:
        return io.NodeOutput(to_image(_opened(video).frame_at(seconds)))


def _video_input() -> io.Input:
    return io.Video.Input("video", tooltip="Straight from Load Video.")


def _opened(video: Any) -> "Video":
    from ..dgpst.files.video import Video

    source = video.get_stream_source()
    if not isinstance(source, str) or any(video.get_active_trim_window()):
        raise InputError("This takes a whole video file; connect Load Video itself, or save the video and load that.")
    return Video(Path(source))
