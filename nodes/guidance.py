"""The two conditions of the sampler: structure through the ControlNet, style through the adapter."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..dgpst.errors import InputError
from ..dgpst.imaging.images import check_lends, hide, only, paired_count
from ..dgpst.settings import DEFAULTS, RANGES, Framing
from .checks import checked
from .host import controlnet
from .host.attention import PromptPatch, sigma_window
from .host.clip_vision import blank_hidden, check_clip_vision, picture_hidden
from .host.guard import guarded
from .host.networks import Adapters
from .host.pace import Pace
from .host.painting import mask_or_painting
from .host.sockets import from_image, from_mask
from .host.unet import check_sd15
from .schema import CATEGORY, LINKS, AdaptersSocket, fraction_input, framing_input, reference_mask_input, window_inputs


class HaarControlNetApply(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_HaarControlNetApply",
            display_name="Haar High-Frequency ControlNet Apply",
            category=CATEGORY,
            description="Keeps the portrait's outlines and fine detail in the result, while its colours are free to "
            "change.",
            inputs=[
                io.Conditioning.Input("positive", tooltip="The text prompt."),
                io.Conditioning.Input(
                    "negative", tooltip="The negative prompt. It has no effect while the sampler's cfg is 1."
                ),
                io.ControlNet.Input("control_net", tooltip="From Load DGPST Weights. Other ControlNets do not fit."),
                io.Image.Input("image", tooltip="The portrait to change, at any size."),
                fraction_input(
                    "strength",
                    DEFAULTS.control_strength,
                    (
                        "How closely the result keeps the portrait's detail. Lower it to 0.4 to turn a photo into a "
                        "sketch."
                    ),
                    RANGES["control_strength"][1],
                ),
                *window_inputs(),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive", tooltip="For the sampler."),
                io.Conditioning.Output(display_name="negative", tooltip="For the sampler."),
            ],
        )

    @classmethod
    @checked
    def execute(
        cls,
        positive: Any,
        negative: Any,
        control_net: Any,
        image: Tensor,
        strength: float = DEFAULTS.control_strength,
        start_percent: float = 0.0,
        end_percent: float = 1.0,
    ) -> io.NodeOutput:
        settings = {"strength": strength, "start_percent": start_percent, "end_percent": end_percent}
        picture = hide(from_image(image))[:, :3]
        return io.NodeOutput(*controlnet.applied(control_net, picture, positive, negative, **settings))


class StyleAdapter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DGPST_StyleAdapter",
            display_name="DGPST Style Adapter",
            search_aliases=["style transfer", "image prompt"],
            category=CATEGORY,
            description="Makes the model paint in the look of a picture. It combines with LoRAs and IPAdapter.",
            inputs=[
                io.Model.Input("model", tooltip="An SD 1.5 model."),
                AdaptersSocket.Input("adapters", tooltip="From Load DGPST Weights."),
                io.ClipVision.Input("clip_vision", tooltip="CLIP ViT-H/14."),
                io.Image.Input(
                    "reference",
                    tooltip="The warp's result. For a sketch, painting or cartoon look, connect the reference itself.",
                ),
                fraction_input(
                    "strength",
                    DEFAULTS.style_strength,
                    "How strongly the picture steers the result. 0 turns the node off.",
                    RANGES["style_strength"][1],
                ),
                fraction_input(
                    "gamma",
                    DEFAULTS.gamma,
                    (
                        "Blends from the portrait's own look (0) to the reference's (1). Keep it the same as Latent "
                        "Init's gamma."
                    ),
                ),
                *window_inputs(),
                framing_input(),
                io.Image.Input(
                    "content", optional=True, tooltip="The portrait to change. Needed when gamma is below 1."
                ),
                io.Mask.Input(
                    "attention_mask", optional=True, tooltip="The look acts mainly in the white area of this mask."
                ),
                reference_mask_input(),
            ],
            outputs=[io.Model.Output(tooltip="For the sampler.")],
            hidden=LINKS,
        )

    @classmethod
    @checked
    def execute(
        cls,
        model: Any,
        adapters: Adapters,
        clip_vision: Any,
        reference: Tensor,
        strength: float = DEFAULTS.style_strength,
        gamma: float = DEFAULTS.gamma,
        start_percent: float = 0.0,
        end_percent: float = 1.0,
        framing: Framing = DEFAULTS.framing,
        content: Tensor | None = None,
        attention_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
    ) -> io.NodeOutput:
        check_sd15(model)
        check_clip_vision(clip_vision, adapters.style)
        if gamma != 1 and content is None:
            raise InputError(f"Gamma {gamma} mixes in the content's own look; connect content, or set gamma to 1.")
        if strength == 0:
            return io.NodeOutput(guarded(model))
        look, lends = from_image(reference), mask_or_painting(cls.hidden, "reference", reference_mask)
        pictures = [only(look, lends), *([] if gamma == 1 or content is None else [from_image(content)])]
        paired_count(reference=pictures[0], content=pictures[-1])
        check_lends(look, lends)
        device, offload = adapters.style.device, adapters.style.offload_device
        bf16 = Pace.of(model).bf16
        hidden = [picture_hidden(clip_vision, picture, framing, bf16).to(device) for picture in pictures]
        blank = blank_hidden(clip_vision).to(device)
        adapter = adapters.style.loaded()
        positive, negative = (
            replace(prompt, strength=strength).to(offload) for prompt in (adapter(*hidden, gamma=gamma), adapter(blank))
        )
        window = sigma_window(model, start_percent, end_percent)
        patch = PromptPatch(positive, negative, from_mask(attention_mask), *window)
        return io.NodeOutput(patch.applied_to(model))
