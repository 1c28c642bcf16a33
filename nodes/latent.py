"""The nodes that make the sampler's starting latent."""

from typing import Any, get_args

import torch
from comfy_api.latest import io
from torch import Tensor

from ..dgpst.diffusion import ddim
from ..dgpst.diffusion.latent_init import initial_latent
from ..dgpst.errors import InputError, finite
from ..dgpst.imaging.images import check_working_size
from ..dgpst.settings import DEFAULTS, Handover, LatentMethod, wavelet_names
from .checks import checked
from .host import unet
from .host.inversions import invert_both
from .host.resume import RESUME, Resume
from .host.sockets import to_output
from .schema import CATEGORY, count_input, fraction_input

Latent = dict[str, Any]


class _NoLatent(Latent):
    """An output that is a fault only where it is used."""

    def __missing__(self, _: str) -> Any:
        raise InputError("DDIM Inverse has no second_latent to give; connect one to it from VAE Encode.")


def _noise_mask(latent: Latent) -> Tensor | None:
    mask = latent.get("noise_mask")
    return None if mask is None else mask.reshape(-1, 1, *mask.shape[-2:])


def _clean(latent: Latent) -> Tensor:
    if Resume.of(latent["samples"]):
        raise InputError("This latent is noise from another DDIM Inverse already; connect one from VAE Encode.")
    clean = finite(latent["samples"], "The VAE's encoder")
    check_working_size((8 * clean.shape[-2], 8 * clean.shape[-1]))
    return clean


class DDIMInverse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_DDIMInverse",
            display_name="DDIM Inverse",
            search_aliases=["inversion", "unsampler", "image to noise"],
            category=CATEGORY,
            description="Turns a picture into noise that still holds its layout, for a sampler to start from. "
            f"{RESUME}",
            inputs=[
                io.Model.Input("model", tooltip="An SD 1.5 model. The style adapter does not act here."),
                io.Conditioning.Input(
                    "conditioning", tooltip="The text prompt. The Haar ControlNet does not act here."
                ),
                io.Latent.Input("latent", tooltip="The picture, from VAE Encode."),
                io.Combo.Input(
                    "handover",
                    options=list(get_args(Handover)),
                    tooltip="authors is the paper's way. exact is several times slower, but with no style applied it "
                    "reproduces the picture, where authors only comes close.",
                ),
                count_input(
                    "inversion_steps",
                    "How many steps turn the picture into noise. More take longer. Ignored when handover is exact.",
                ),
                count_input(
                    "sampling_steps",
                    "How many steps the sampler will take. Latents that are mixed need the same number.",
                ),
                io.Latent.Input(
                    "second_latent",
                    optional=True,
                    tooltip="The warped reference, from VAE Encode. A GPU inverts both at once.",
                ),
            ],
            outputs=[
                io.Latent.Output(display_name="latent", tooltip=f"Already noisy. {RESUME}"),
                io.Sigmas.Output(display_name="sigmas", tooltip="Connect these to the sampler's sigmas."),
                io.Latent.Output(display_name="second_latent", tooltip="The second latent, already noisy."),
            ],
        )

    @classmethod
    @checked
    def execute(
        cls,
        model: Any,
        conditioning: Any,
        latent: Latent,
        handover: Handover = "authors",
        inversion_steps: int = DEFAULTS.inversion_steps,
        sampling_steps: int = DEFAULTS.sampling_steps,
        second_latent: Latent | None = None,
    ) -> io.NodeOutput:
        unet.check_sd15(model)
        latents = [latent, *filter(None, [second_latent])]
        first, *second = clean = list(map(_clean, latents))
        schedule = ddim.Schedule.build(unet.sigma_table(model), inversion_steps, sampling_steps, handover)
        inverted = (
            invert_both(model, conditioning, first, second[0], schedule)
            if second
            else [unet.invert(model, conditioning, first, schedule)]
        )
        # The noise mask is not a key here: outside it, a sampler on its own would paste this noise into the result.
        resumes = [
            Resume(schedule.down[0], before, to_output(noisy), _noise_mask(given))
            for given, before, noisy in zip(latents, clean, inverted, strict=True)
        ]
        ours, *theirs = ({"samples": resume.mark(resume.noisy)} for resume in resumes)
        return io.NodeOutput(ours, resumes[0].mark(torch.tensor(schedule.down)), *theirs or [_NoLatent()])


class LatentInit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_LatentInit",
            display_name="AdaIN-Wavelet Latent Init",
            category=CATEGORY,
            description="Mixes the reference's overall colour with the portrait's detail, as the sampler's starting "
            "point.",
            inputs=[
                io.Latent.Input("content", tooltip="The portrait, from DDIM Inverse."),
                io.Latent.Input("reference", tooltip="The warped reference, from DDIM Inverse."),
                fraction_input(
                    "gamma", DEFAULTS.gamma, "Blends from the portrait's own colour (0) to the reference's (1)."
                ),
                io.Combo.Input(
                    "method",
                    options=list(get_args(LatentMethod)),
                    tooltip="adain_wavelet is the paper's. adain and content stay closer to the portrait; reference "
                    "takes the most colour and keeps the least detail.",
                ),
                io.Combo.Input(
                    "wavelet",
                    options=wavelet_names(),
                    default=DEFAULTS.wavelet,
                    tooltip="The filter that separates overall colour from detail. If you see small blocks, try db2 or "
                    "sym4.",
                ),
                count_input(
                    "levels",
                    "Higher values take only the broadest colour from the reference, and keep more of the portrait.",
                ),
            ],
            outputs=[io.Latent.Output(tooltip=RESUME)],
        )

    @classmethod
    @checked
    def execute(
        cls,
        content: Latent,
        reference: Latent,
        gamma: float = DEFAULTS.gamma,
        method: LatentMethod = DEFAULTS.latent_method,
        wavelet: str = DEFAULTS.wavelet,
        levels: int = DEFAULTS.levels,
    ) -> io.NodeOutput:
        ours, theirs = Resume.of(content["samples"]), Resume.of(reference["samples"])
        if bool(ours) != bool(theirs):
            clean, noisy = ("reference", "content") if ours else ("content", "reference")
            raise InputError(
                f"The {noisy} latent is noise from DDIM Inverse, but the {clean} latent is a clean picture; "
                f"give the {clean} its own DDIM Inverse, or switch that node back on."
            )
        if ours and theirs and ours.sigma != theirs.sigma:
            raise InputError(
                f"The latents are at different noise levels, sigma {ours.sigma:.2f} and {theirs.sigma:.2f}; "
                "give both DDIM Inverse nodes the same sampling_steps."
            )
        samples = to_output(initial_latent(content["samples"], reference["samples"], gamma, method, wavelet, levels))
        if ours:
            samples = ours.following(content["samples"], samples, _noise_mask(content))
        return io.NodeOutput({"samples": samples})
