"""Grades a photo at 24 MP, passes that through the real SD VAE at 512 px, and sees how near the finish gets back."""

import argparse
from pathlib import Path
from typing import Any

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from table import header, row
from torch import Tensor

from dgpst import read_picture
from dgpst.imaging.finish import finish
from dgpst.imaging.images import resize, scaled, size_of, to_working_size

PIXELS = 24e6


def graded(image: Tensor) -> Tensor:
    """A warm curve, a lifted black and a fall-off of light across the frame."""
    across = torch.linspace(0.75, 1, image.shape[-1])
    return (image ** torch.tensor([0.7, 1.0, 1.4]).view(3, 1, 1) * across + 0.03).clamp(0, 1)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--own-size", action="store_true", help="do not enlarge the photos to 24 MP first")
    given = parser.parse_args()
    vae: Any = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    header("photo", "size", "enlarged, dB", "finished, dB")
    for path in given.photos:
        original = read_picture(path).pixels[:, :3]
        if not given.own_size:
            original = resize(original, scaled(size_of(original), (PIXELS / original[0, 0].numel()) ** 0.5))
        truth, (height, width) = graded(original), size_of(original)
        latent = vae.encode(to_working_size(truth, 512) * 2 - 1).latent_dist.mode()
        small = (vae.decode(latent).sample / 2 + 0.5).clamp(0, 1)
        errors = ((x - truth).square().mean() for x in (resize(small, (height, width)), finish(original, small)))
        row(path.name, f"{width}x{height}", *(f"{-10 * error.log10():.1f}" for error in errors))


if __name__ == "__main__":
    main()
