"""The authors' sequence of network calls on diffusers and transformers: fp32, eager, one picture at a time."""

import torch
from torch import Tensor

from dgpst.diffusion import ddim
from dgpst.diffusion.latent_init import initial_latent
from dgpst.diffusion.warp import Side, warp
from dgpst.diffusion.wavelet import haar_hint
from dgpst.settings import DEFAULTS, Settings
from dgpst.standalone.networks import Networks


def features(networks: Networks, latent: Tensor, text: Tensor, hidden: Tensor) -> Tensor:
    """They run the UNet to its end."""
    tapped: list[Tensor] = []
    z, timestep = latent / ddim.scale(float(networks.sigmas[ddim.FEATURE_TIMESTEP])), ddim.FEATURE_TIMESTEP
    with networks.unet.up_blocks[2].register_forward_hook(lambda module, inputs, output: tapped.append(output)):
        networks.noise(z, torch.tensor(timestep), text, networks.semantic(hidden))
    return tapped[0]


@torch.inference_mode()
def generate(networks: Networks, content: Tensor, reference: Tensor, steps: Settings) -> Tensor:
    """At the default steps: 65 UNet, 2 feature, 29 ControlNet and 12 CLIP passes, 4 encodes and a decode."""
    text = networks.text(DEFAULTS.prompt)
    schedule = ddim.Schedule.build(networks.sigmas, steps.inversion_steps, steps.sampling_steps, "authors")

    def clip_hidden(image: Tensor, passes: int) -> Tensor:
        # Their code also encodes blank pictures, and pictures whose tokens it then drops.
        return [networks.picture_hidden(image, "centre_crop") for _ in range(passes)][-1]

    def side(image: Tensor) -> Side:
        return Side(image, features(networks, networks.encode(image), text, clip_hidden(image, 2)))

    warped = warp(side(content), side(reference)).image
    ours, theirs = (ddim.invert(networks.denoiser(text), networks.encode(x), schedule) for x in (content, warped))
    x = initial_latent(ours, theirs)
    tokens, hint = networks.style.tokens(clip_hidden(warped, 8)), haar_hint(content)

    def denoise(x: Tensor, sigma: float) -> Tensor:
        return networks.denoiser(text, networks.style.prompt(tokens), hint, DEFAULTS.control_strength)(x, sigma)

    return networks.decode(ddim.sample(denoise, x, schedule.down) / ddim.scale(schedule.down[-1]))
