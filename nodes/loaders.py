"""Loads the authors' weights."""

from pathlib import Path, PurePosixPath

from comfy_api.latest import io

from ..dgpst.diffusion import checkpoint
from ..dgpst.errors import InputError
from ..dgpst.models.sources import DGPST_SOURCE
from .checks import checked
from .host import controlnet, folders
from .host.networks import Adapters, managed_adapter
from .schema import CATEGORY, AdaptersSocket

AUTHORS_FILE = "CelebA_default/latest_checkpoint.pth"
"""What the templates ask for."""


def _weight_folders() -> dict[str, Path]:
    return folders.model_folders(folders.WEIGHTS_FOLDER, checkpoint.is_weights_file)


def _choices() -> list[str]:
    """A file for each folder, because the editor reports a missing model only if it is named like a file."""
    found = _weight_folders()
    names = [PurePosixPath(name, checkpoint.main_file(folder).name).as_posix() for name, folder in found.items()]
    return list(dict.fromkeys([*([AUTHORS_FILE] if len(_matches(AUTHORS_FILE, found)) == 1 else []), *names]))


def _matches(choice: str, found: dict[str, Path]) -> list[str]:
    """`choice` is a folder, or a file in it. Unpacking a download may have put other folders around or inside it."""
    path = PurePosixPath(choice.replace("\\", "/"))
    name = str(path.parent if choice not in found and checkpoint.is_weights_file(Path(path)) else path)
    return [name] if name in found else [other for other in found if f"/{name}/" in f"/{other}/"]


def _folder(choice: str) -> Path:
    found = _weight_folders()
    matches = _matches(choice, found)
    if len(matches) == 1:
        return found[matches[0]]
    remedy = f"put the folder from {DGPST_SOURCE} there"
    if found:
        remedy = f"press R and choose among those found ({', '.join(matches or found)}), or {remedy}"
    raise folders.missing_folder(folders.WEIGHTS_FOLDER, choice, remedy)


class WeightsLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_Loader",
            display_name="Load DGPST Weights",
            category=CATEGORY,
            description="Loads a folder from models/dgpst: the authors' files as downloaded, or one from dgpst train.",
            inputs=[
                io.Combo.Input(
                    "weights",
                    options=_choices(),
                    tooltip="A set of weights in models/dgpst. The other files in its folder are loaded with it.",
                )
            ],
            outputs=[
                AdaptersSocket.Output(
                    display_name="adapters", tooltip="For Semantic Correspondence Warp and DGPST Style Adapter."
                ),
                io.ControlNet.Output(display_name="control_net", tooltip="For Haar High-Frequency ControlNet Apply."),
            ],
        )

    @classmethod
    def validate_inputs(cls, weights: str) -> bool | str:
        try:
            return bool(_folder(weights))
        except InputError as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(cls, weights: str) -> list[int]:
        """A training run may have saved newer weights there."""
        return sorted(
            file.stat().st_mtime_ns for file in filter(checkpoint.is_weights_file, _folder(weights).iterdir())
        )

    @classmethod
    @checked
    def execute(cls, weights: str) -> io.NodeOutput:
        trained = checkpoint.load_checkpoint(_folder(weights))
        adapters = Adapters(managed_adapter(trained.semantic), managed_adapter(trained.style))
        return io.NodeOutput(adapters, controlnet.build(trained.controlnet))
