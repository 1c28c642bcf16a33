"""Make Look, Save Look, Load Look and Save LUT: what a look is kept as."""

import torch
from comfy_api.latest import io
from torch import Tensor

from ..dgpst.delivery.cube import write_cube
from ..dgpst.errors import InputError
from ..dgpst.files.folders import LOOK_SUFFIX
from ..dgpst.instant.look import HEAVIEST, Look
from ..dgpst.instant.policy import TAKEABLE
from .checks import checked
from .host import folders, previews
from .host.painting import selected
from .host.sockets import from_image, to_image
from .schema import (
    CATEGORY,
    LINKS,
    LookSocket,
    RegionsSocket,
    fraction_input,
    reference_input,
    reference_mask_input,
    reference_person_input,
    saved_name_input,
    transparency_input,
)


class MakeLook(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_MakeLook",
            display_name="Make Look",
            search_aliases=["mix references", "blend references", "preset"],
            category=CATEGORY,
            description="Makes a look of a reference. Chain several to mix them, or to take each part from its own.",
            inputs=[
                # A bypassed node hands on its first socket, and required ones would come before this.
                LookSocket.Input("look", optional=True, tooltip="From another Make Look: the references so far."),
                reference_input(optional=True),
                fraction_input("weight", 1.0, "How much this reference counts beside the others.", HEAVIEST),
                io.String.Input(
                    "parts",
                    default="",
                    tooltip=f"Leave it empty for the whole look, or name what only this lends: {', '.join(TAKEABLE)}.",
                ),
                reference_mask_input(),
                transparency_input("reference_transparency"),
                RegionsSocket.Input("reference_regions", optional=True, tooltip="From Portrait Regions."),
                reference_person_input(),
            ],
            outputs=[LookSocket.Output(tooltip="For the reference of an instant transfer, or for Save Look.")],
            hidden=LINKS,
        )

    @classmethod
    @checked
    def execute(
        cls,
        reference: Tensor | Look | None = None,
        weight: float = 1.0,
        parts: str = "",
        look: Look | None = None,
        reference_mask: Tensor | None = None,
        reference_transparency: Tensor | None = None,
        reference_regions: Tensor | None = None,
        reference_person: int = 0,
    ) -> io.NodeOutput:
        if reference is None:
            raise InputError("Connect a reference, or bypass this node to do without one.")
        lent, mask = lending(cls.hidden, reference, reference_transparency, reference_mask)
        limits = {"mask": mask, "person": reference_person or None, "regions": reference_regions}
        added = Look.of(lent, weight=weight, parts=parts, **limits)
        return io.NodeOutput(look + added if look else added)


class SaveLook(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_SaveLook",
            display_name="Save Look",
            search_aliases=["save preset"],
            category=CATEGORY,
            description="Saves a look as a file, which holds a copy of each reference.",
            inputs=[LookSocket.Input("look", tooltip="From Make Look."), saved_name_input("DGPST/look")],
            outputs=[io.String.Output(display_name="report", tooltip="Where it is.")],
            is_output_node=True,
        )

    @classmethod
    @checked
    def execute(cls, look: Look, name: str = "DGPST/look") -> io.NodeOutput:
        look.save(path := folders.unused_output(name, LOOK_SUFFIX))
        return io.NodeOutput(f"The look was saved as {path}.")


class LoadLook(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_LoadLook",
            display_name="Load Look",
            search_aliases=["load preset"],
            category=CATEGORY,
            description="Loads a saved look, which goes wherever a reference does.",
            inputs=[
                io.Combo.Input("file", options=folders.looks(), tooltip="A .look in ComfyUI's input or output folder.")
            ],
            outputs=[
                LookSocket.Output(tooltip="For the reference of an instant transfer."),
                io.Image.Output(tooltip="Its first reference, for diffusion or a preview."),
                io.Mask.Output(display_name="selection", tooltip="That reference's mask; all white without one."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> object:
        path = folders.input_file(file)
        return previews.stamp(path) if path.is_file() else None

    @classmethod
    @checked
    def execute(cls, file: str) -> io.NodeOutput:
        first = (look := Look.load(folders.input_file(file))).references[0]
        mask = torch.ones_like(first.pixels[:, :1]) if first.mask is None else first.mask
        return io.NodeOutput(look, to_image(first.pixels), mask[:, 0])


class SaveCube(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_SaveLUT",
            display_name="Save LUT",
            search_aliases=["cube", "color lookup", "export grade"],
            category=CATEGORY,
            description="Saves the change between two pictures as a .cube LUT, and says how much of it that makes.",
            inputs=[
                io.Image.Input("before", tooltip="The original."),
                io.Image.Input("after", tooltip="The same frame in its new look."),
                saved_name_input("DGPST/lut"),
            ],
            outputs=[io.String.Output(display_name="report", tooltip="Where it is, and what it loses.")],
            is_output_node=True,
        )

    @classmethod
    @checked
    def execute(cls, before: Tensor, after: Tensor, name: str = "DGPST/lut") -> io.NodeOutput:
        path = folders.unused_output(name, ".cube")
        return io.NodeOutput(str(write_cube(path, from_image(before), from_image(after))))


def lending(
    hidden: object, reference: Tensor | Look, transparency: Tensor | None, mask: Tensor | None
) -> tuple[Tensor | Look, Tensor | None]:
    """What arrives at a node's reference, with its mask."""
    if isinstance(reference, Look):
        return reference, mask
    return selected(hidden, reference, "reference_transparency", transparency, mask)
