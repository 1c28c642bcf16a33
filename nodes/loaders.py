"""Loads the authors' weights."""

from pathlib import Path
from typing import Any

import comfy.controlnet
from comfy_api.latest import io

from ..dgpst import checkpoint
from . import folders
from .models import Adapters, managed_adapter
from .sockets import CATEGORY, AdaptersSocket


def _weight_folders() -> dict[str, Path]:
    return folders.model_folders(folders.WEIGHTS, lambda file: file.suffix.lower() in checkpoint.SUFFIXES)


def _controlnet(weights: checkpoint.Weights) -> Any:
    """ComfyUI's loader only logs what does not fit, so count: it takes each tensor that it uses out of the dict."""
    unused = dict(weights)
    try:
        control = comfy.controlnet.load_controlnet_state_dict(unused)
    except (KeyError, TypeError, RuntimeError) as error:
        raise checkpoint.unfit_controlnet() from error
    if control is None or unused or len(control.control_model.state_dict()) != len(weights):
        raise checkpoint.unfit_controlnet()
    return control


class WeightsLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_Loader",
            display_name="Load DGPST Weights",
            category=CATEGORY,
            description="Loads a folder of the authors' files, as downloaded, from models/dgpst.",
            inputs=[
                io.Combo.Input(
                    "weights",
                    options=list(_weight_folders()),
                    tooltip="A folder in models/dgpst with the authors' files; '.' is models/dgpst itself.",
                )
            ],
            outputs=[
                AdaptersSocket.Output(display_name="adapters", tooltip="The semantic and the style adapter."),
                io.ControlNet.Output(display_name="control_net", tooltip="For Haar High-Frequency ControlNet Apply."),
            ],
        )

    @classmethod
    def validate_inputs(cls, weights: str) -> bool | str:
        if weights in _weight_folders():
            return True
        return str(folders.missing_folder(folders.WEIGHTS, weights, f"put the folder from {checkpoint.SOURCE} there"))

    @classmethod
    def execute(cls, weights: str) -> io.NodeOutput:
        trained = checkpoint.load_checkpoint(_weight_folders()[weights])
        adapters = Adapters(managed_adapter(trained.semantic), managed_adapter(trained.style))
        return io.NodeOutput(adapters, _controlnet(trained.controlnet))
