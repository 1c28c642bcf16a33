"""DGPST Speed."""

from typing import Any, get_args

from comfy_api.latest import io

from ..dgpst.settings import DEFAULTS, Preset
from .checks import checked
from .host.pace import Pace
from .host.vae import quick_vae
from .schema import CATEGORY


class Speed(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_Speed",
            display_name="DGPST Speed",
            category=CATEGORY,
            description="Makes the diffusion nodes run faster. Put it straight after the checkpoint loader.",
            inputs=[
                io.Model.Input("model", tooltip="An SD 1.5 model."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Combo.Input(
                    "preset",
                    options=list(get_args(Preset)),
                    tooltip="faithful follows the paper exactly. fast takes about half the time, and the picture "
                    "differs slightly.",
                ),
                io.Combo.Input(
                    "precision",
                    options=["auto", "as_loaded"],
                    tooltip="auto uses half precision on a CPU that supports it: faster, but with about 3 GB more "
                    "memory. It changes nothing on a GPU.",
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="For the warp, DDIM Inverse and the style adapter."),
                io.Vae.Output(tooltip="For the warp, VAE Encode and VAE Decode."),
            ],
        )

    @classmethod
    @checked
    def execute(cls, model: Any, vae: Any, preset: Preset = DEFAULTS.preset, precision: str = "auto") -> io.NodeOutput:
        pace = Pace.chosen(model, preset, precision == "auto")
        return io.NodeOutput(pace.applied_to(model), quick_vae(vae, pace))
