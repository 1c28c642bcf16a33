"""Semantic Correspondence Warp."""

from functools import partial
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..dgpst.diffusion.warp import Side, warp
from ..dgpst.errors import InputError
from ..dgpst.files.given import as_pair
from ..dgpst.imaging.images import hide
from ..dgpst.settings import DEFAULTS, DINOV2, RANGES, Framing
from .checks import checked
from .host import unet
from .host.clip_vision import check_clip_vision
from .host.features import diffusion_features
from .host.networks import Adapters, instant_engine
from .host.painting import mask_or_painting
from .host.progress import progress_bar
from .host.sockets import from_image, to_image, to_mask
from .schema import CATEGORY, LINKS, AdaptersSocket, RegionsSocket, dinov2_input, framing_input, reference_mask_input


class SemanticWarp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        needed = "Needed only for diffusion features."
        alike = "Connect it for both pictures, and hair takes only hair, skin only skin, and so on."
        return io.Schema(
            node_id="DGPST_SemanticWarp",
            display_name="Semantic Correspondence Warp",
            category=CATEGORY,
            description="Makes a blurred colour guide: the reference's hair, skin, lips and backdrop, moved to where "
            "the portrait has them.",
            inputs=[
                # A bypassed node hands on its first picture.
                io.Image.Input("reference", tooltip="The portrait to take the colours from."),
                io.Image.Input("content", tooltip="The portrait whose pose and layout the guide has."),
                io.Combo.Input(
                    "features",
                    options=["auto", "diffusion", "dinov2"],
                    tooltip="What finds the matching places. diffusion is the paper's way, and needs the five model "
                    "inputs; dinov2 needs none. auto chooses by what is connected.",
                ),
                io.Float.Input(
                    "temperature",
                    default=DEFAULTS.temperature,
                    min=RANGES["temperature"][0],
                    max=RANGES["temperature"][1],
                    step=0.001,
                    tooltip="Low values copy each colour from the one best match. Higher ones blend many, for a "
                    "smoother, flatter guide.",
                ),
                framing_input(),
                dinov2_input(),
                io.Model.Input("model", optional=True, tooltip=f"An SD 1.5 model. {needed}"),
                io.Vae.Input("vae", optional=True, tooltip=f"The model's VAE. {needed}"),
                io.ClipVision.Input("clip_vision", optional=True, tooltip=f"CLIP ViT-H/14. {needed}"),
                io.Conditioning.Input("conditioning", optional=True, tooltip=f"The text prompt. {needed}"),
                AdaptersSocket.Input("adapters", optional=True, tooltip=f"From Load DGPST Weights. {needed}"),
                io.Mask.Input(
                    "content_mask",
                    optional=True,
                    tooltip="Only the white area of this mask takes new colours. The rest keeps the portrait's own.",
                ),
                reference_mask_input(),
                RegionsSocket.Input("content_regions", optional=True, tooltip=f"From Portrait Regions. {alike}"),
                RegionsSocket.Input("reference_regions", optional=True, tooltip=f"From Portrait Regions. {alike}"),
            ],
            outputs=[
                io.Image.Output(display_name="warped", tooltip="The colour guide, at the portrait's size."),
                io.Mask.Output(
                    display_name="confidence",
                    tooltip="White where the reference has a good match, dark where it has nothing similar.",
                ),
            ],
            hidden=LINKS,
        )

    @classmethod
    @checked
    def execute(
        cls,
        content: Tensor,
        reference: Tensor,
        features: str = "auto",
        temperature: float = DEFAULTS.temperature,
        framing: Framing = DEFAULTS.framing,
        dinov2: str = DINOV2,
        model: Any = None,
        vae: Any = None,
        clip_vision: Any = None,
        conditioning: Any = None,
        adapters: Adapters | None = None,
        content_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        content_regions: Tensor | None = None,
        reference_regions: Tensor | None = None,
    ) -> io.NodeOutput:
        masks = (
            mask_or_painting(cls.hidden, "content", content_mask),
            mask_or_painting(cls.hidden, "reference", reference_mask),
        )
        content, reference, mask, lends, _ = as_pair(from_image(content), from_image(reference), *masks)
        inputs: dict[str, Any] = {
            "model": model,
            "vae": vae,
            "clip_vision": clip_vision,
            "conditioning": conditioning,
            "adapters": adapters,
        }
        missing = [name for name, value in inputs.items() if value is None]
        if features == "dinov2" or (features == "auto" and len(missing) == len(inputs)):
            describe = instant_engine(dinov2).finder.dino.last_layer
        elif missing or adapters is None:
            raise InputError(f"Diffusion features also need {', '.join(missing)}; connect them, or choose dinov2.")
        else:
            unet.check_sd15(model)
            check_clip_vision(clip_vision, adapters.semantic)
            describe = partial(diffusion_features, framing=framing, **inputs)
        pictures = *content.split(1), *reference.split(1)
        progress, found = progress_bar(len(pictures)), []
        for one in pictures:
            found.append(describe(hide(one)))
            progress(len(found), len(pictures))
        ours, theirs = torch.cat(found[: len(content)]), torch.cat(found[len(content) :])
        warped = warp(
            Side(content, ours, mask, content_regions),
            Side(reference, theirs, lends, reference_regions),
            temperature,
        )
        return io.NodeOutput(to_image(warped.image), to_mask(warped.confidence))
