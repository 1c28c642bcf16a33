"""Loads the authors' weights."""

from pathlib import Path

from comfy_api.latest import io

from ..dgpst.diffusion import checkpoint
from ..dgpst.models.sources import DGPST_SOURCE
from ..dgpst.models.weights import WEIGHT_SUFFIXES
from .host import controlnet, folders
from .host.drift import required
from .host.networks import Adapters, managed_adapter
from .schema import CATEGORY, AdaptersSocket


def _weight_folders() -> dict[str, Path]:
    return folders.model_folders(folders.WEIGHTS_FOLDER, lambda file: file.suffix.lower() in WEIGHT_SUFFIXES)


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
                    options=list(_weight_folders()),
                    tooltip="The folder in models/dgpst that holds the weights. '.' means models/dgpst itself.",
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
        if weights in _weight_folders():
            return True
        return str(folders.missing_folder(folders.WEIGHTS_FOLDER, weights, f"put the folder from {DGPST_SOURCE} there"))

    @classmethod
    def fingerprint_inputs(cls, weights: str) -> list[int]:
        """A training run may have saved newer weights there."""
        files = _weight_folders()[weights].iterdir()
        return sorted(file.stat().st_mtime_ns for file in files if file.suffix.lower() in WEIGHT_SUFFIXES)

    @classmethod
    @required()
    def execute(cls, weights: str) -> io.NodeOutput:
        trained = checkpoint.load_checkpoint(_weight_folders()[weights])
        adapters = Adapters(managed_adapter(trained.semantic), managed_adapter(trained.style))
        return io.NodeOutput(adapters, controlnet.build(trained.controlnet))
