"""Load Portrait."""

from comfy_api.latest import io

from ..dgpst.errors import InputError
from .checks import checked
from .host import folders, painting
from .host.previews import stamp
from .host.sockets import to_image, to_masks
from .schema import CATEGORY, mask_outputs


class LoadPortrait(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_LoadPortrait",
            display_name="Load Portrait",
            category=CATEGORY,
            description="Loads a picture upright and in its true colours, and keeps what you paint on it apart from "
            "its transparency.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=folders.input_pictures(),
                    upload=io.UploadType.image,
                    tooltip="A JPEG, PNG, WebP, TIFF, HEIC, AVIF or GIF in ComfyUI's input folder.",
                ),
                # The mask editor writes its file's name to the widget of this name.
                io.String.Input(
                    "image",
                    display_name="painting",
                    default="",
                    optional=True,
                    tooltip="Filled in when you paint in the mask editor. Empty it to select the whole picture again.",
                ),
            ],
            outputs=[
                io.Image.Output(tooltip="The picture, upright and in sRGB."),
                *mask_outputs(),
            ],
        )

    @classmethod
    def validate_inputs(cls, file: str) -> bool | str:
        try:
            return folders.input_file(file).is_file() or f"There is no picture '{file}' in the input folder; upload it."
        except InputError as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(cls, file: str, image: str = "") -> object:
        return [stamp(path) for path in map(folders.input_file, (file, image)) if path.is_file()]

    @classmethod
    @checked
    def execute(cls, file: str, image: str = "") -> io.NodeOutput:
        from ..dgpst.files.reading import read_picture

        # Paste (Clipspace) puts a whole new picture where the mask editor puts its painting.
        painted = folders.input_file(image.strip()) if image.strip() else None
        path = painted if painted and not painting.is_painted(painted) else folders.input_file(file)
        pixels, selection = read_picture(path).pixels, None
        if painted and painted != path:
            pixels, selection = painting.painted_over(pixels, painted)
        elif painting.is_painted(path):
            pixels, selection = painting.split(pixels)
        return io.NodeOutput(to_image(pixels[:, :3]), *to_masks(pixels, selection))
