"""Brings a picture to the size that the diffusion nodes work at."""

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.imaging.images import to_working_size
from ..dgpst.settings import SIZE
from .host.drift import required
from .host.painting import selected
from .host.sockets import to_image, to_masks
from .schema import CATEGORY, LINKS, mask_outputs, size_input, transparency_input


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
    @required()
    def execute(cls, image: Tensor, size: int = SIZE, transparency: Tensor | None = None) -> io.NodeOutput:
        image, selection = selected(cls.hidden, image, "transparency", transparency, None)
        sized = to_working_size(image, size)
        return io.NodeOutput(to_image(sized), *to_masks(sized, selection))
