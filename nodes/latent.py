"""The nodes that make the sampler's starting latent."""

from typing import Any, get_args

import torch
from comfy_api.latest import io

from ..dgpst import ddim
from ..dgpst.latent_init import initial_latent
from ..dgpst.settings import DEFAULTS, Handover, LatentMethod
from ..dgpst.wavelet import wavelet_names
from . import unet
from .sockets import CATEGORY, fraction_input, to_output

Latent = dict[str, Any]
RESUME = "Sample it with add_noise off, on DDIM Inverse's sigmas."


class DDIMInverse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_DDIMInverse",
            display_name="DDIM Inverse",
            category=CATEGORY,
            description=f"Finds the noise that a picture would have been sampled from. {RESUME}",
            inputs=[
                io.Model.Input("model", tooltip="The model without the style adapter."),
                io.Conditioning.Input("conditioning", tooltip="The text, without the ControlNet."),
                io.Latent.Input("latent", tooltip="The picture, from VAE Encode."),
                io.Combo.Input(
                    "handover",
                    options=list(get_args(Handover)),
                    tooltip="authors: as the paper's results were made. exact: slower; sampling returns the picture.",
                ),
                io.Int.Input(
                    "inversion_steps",
                    default=DEFAULTS.inversion_steps,
                    min=2,
                    max=500,
                    tooltip="Steps up to noise. The exact hand-over climbs the sampling steps instead.",
                ),
                io.Int.Input(
                    "sampling_steps",
                    default=DEFAULTS.sampling_steps,
                    min=2,
                    max=500,
                    tooltip="Steps of the sampler that follows. As in the authors' code, the top one is left out.",
                ),
            ],
            outputs=[
                io.Latent.Output(display_name="latent", tooltip=f"Already noisy. {RESUME}"),
                io.Sigmas.Output(display_name="sigmas", tooltip="The noise levels that the sampler resumes on."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        conditioning: Any,
        latent: Latent,
        handover: Handover = "authors",
        inversion_steps: int = DEFAULTS.inversion_steps,
        sampling_steps: int = DEFAULTS.sampling_steps,
    ) -> io.NodeOutput:
        schedule = ddim.Schedule.build(unet.sigma_table(model), inversion_steps, sampling_steps, handover)
        noisy = unet.invert(model, conditioning, latent["samples"], schedule)
        # No noise mask is passed on: outside it, a sampler would paste this noise back into the result.
        return io.NodeOutput({"samples": to_output(noisy)}, torch.tensor(schedule.down))


class LatentInit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_LatentInit",
            display_name="AdaIN-Wavelet Latent Init",
            category=CATEGORY,
            description="Joins the reference's broad colour with the content's detail in one starting latent.",
            inputs=[
                io.Latent.Input("content", tooltip="The inverted content."),
                io.Latent.Input("reference", tooltip="The inverted warped reference, of the same size."),
                fraction_input("gamma", DEFAULTS.gamma, "From the content's latent (0) to the styled one (1)."),
                io.Combo.Input(
                    "method",
                    options=list(get_args(LatentMethod)),
                    tooltip="The paper's method, or an ablation: AdaIN only, or either latent as it is.",
                ),
                io.Combo.Input(
                    "wavelet",
                    options=wavelet_names(),
                    default=DEFAULTS.wavelet,
                    tooltip="The filter that splits broad from fine. Longer ones leave fewer blocks.",
                ),
                io.Int.Input(
                    "levels",
                    default=DEFAULTS.levels,
                    min=1,
                    max=6,
                    tooltip="Each further level takes only broader colour from the reference.",
                ),
            ],
            outputs=[io.Latent.Output(tooltip=RESUME)],
        )

    @classmethod
    def execute(
        cls,
        content: Latent,
        reference: Latent,
        gamma: float = DEFAULTS.gamma,
        method: LatentMethod = DEFAULTS.latent_method,
        wavelet: str = DEFAULTS.wavelet,
        levels: int = DEFAULTS.levels,
    ) -> io.NodeOutput:
        samples = initial_latent(content["samples"], reference["samples"], gamma, method, wavelet, levels)
        return io.NodeOutput({"samples": to_output(samples)})
