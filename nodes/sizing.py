"""Brings a picture to the crop and the size that the diffusion nodes work at."""

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.imaging.images import item, to_working_size
from ..dgpst.instant.lending import on_largest
from ..dgpst.instant.portrait import Portrait
from ..dgpst.regions.close_up import CloseUp
from ..dgpst.settings import DINOV2, SIZE
from .checks import checked
from .host.networks import instant_engine
from .host.painting import selected
from .host.sockets import to_image, to_masks
from .schema import (
    CATEGORY,
    LINKS,
    CloseUpSocket,
    RegionsSocket,
    dinov2_input,
    mask_outputs,
    size_input,
    transparency_input,
)


class WorkingSize(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_WorkingSize",
            display_name="DGPST Working Size",
            category=CATEGORY,
            description="Scales a picture to a size that the diffusion nodes can work at. Nothing is cropped.",
            inputs=[
                io.Image.Input("image", tooltip="A picture of any size."),
                size_input(
                    "The short side in pixels. The DGPST weights were trained at 512; 0 keeps the picture's size."
                ),
                transparency_input(),
            ],
            outputs=[io.Image.Output(tooltip="The picture at the working size."), *mask_outputs()],
            hidden=LINKS,
        )

    @classmethod
    @checked
    def execute(cls, image: Tensor, size: int = SIZE, transparency: Tensor | None = None) -> io.NodeOutput:
        image, selection = selected(cls.hidden, image, "transparency", transparency, None)
        sized = to_working_size(image, size)
        return io.NodeOutput(to_image(sized), *to_masks(sized, selection))


class SmallFaces(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_CloseUp",
            display_name="Close-Up on Small Faces",
            search_aliases=["face crop", "crop person"],
            category=CATEGORY,
            description="Crops to the head and shoulders if the face is small, so that diffusion sees it with more "
            "pixels. Other pictures pass as they are.",
            # In the order of the outputs, so that a bypass hands on each.
            inputs=[
                io.Image.Input("image", tooltip="A picture of any size."),
                io.Mask.Input("selection", optional=True, tooltip="Only faces in the white area count."),
                transparency_input(),
                RegionsSocket.Input("regions", optional=True, tooltip="From Portrait Regions, to crop its map too."),
                io.Boolean.Input("whole_frame", default=False, tooltip="Never look for faces or crop."),
                dinov2_input(),
                io.Boolean.Input(
                    "largest_person",
                    default=False,
                    optional=True,
                    tooltip="For a reference of several people: if nothing is selected, selects the one with the "
                    "largest face, and the backdrop.",
                ),
            ],
            outputs=[
                io.Image.Output(tooltip="The crop, for Working Size."),
                *mask_outputs(),
                RegionsSocket.Output(display_name="regions", tooltip="The crop of the connected map, for the warp."),
                CloseUpSocket.Output(
                    display_name="close_up", tooltip="For Full-Resolution Finish, which styles the whole frame from it."
                ),
            ],
            hidden=LINKS,
        )

    @classmethod
    @checked
    def execute(
        cls,
        image: Tensor,
        whole_frame: bool = False,
        dinov2: str = DINOV2,
        selection: Tensor | None = None,
        transparency: Tensor | None = None,
        regions: Tensor | None = None,
        largest_person: bool = False,
    ) -> io.NodeOutput:
        image, selection = selected(cls.hidden, image, "transparency", transparency, selection)

        def find(index: int) -> Portrait:
            return instant_engine(dinov2).analyse(item(image, index), regions=item(regions, index))

        if largest_person and not whole_frame:
            close_up, selection = on_largest(image, find, selection)
        else:
            close_up = CloseUp() if whole_frame else CloseUp.of(image, find, selection)
        crop = close_up.cut(image)
        return io.NodeOutput(to_image(crop), *to_masks(crop, close_up.cut(selection)), close_up.cut(regions), close_up)
