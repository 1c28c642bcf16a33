"""The authors' tensors, and the checks against them.

The large ones are kept only as sketches: sums of their values with seeded signs, in seeded bins. Two tensors' sketches
lie as far apart as they do, to a few percent. To make the sketches again from the full oracle:

    DGPST_ORACLE=DIR PYTHONPATH=tests python -m support.oracle
"""

from functools import cache

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from dgpst import read_picture
from dgpst.imaging.images import CLIP_MEAN, CLIP_STD, normalise

from support import relative_error, spread
from support.locations import FULL_ORACLE, ORACLE

STAGE_TOLERANCE = 1e-4
BINS = 1024
SKETCHES, LARGE = ORACLE / "case/sketches.safetensors", FULL_ORACLE / "case/large.safetensors"


def sketch(tensor):
    bits = np.random.PCG64(0).random_raw(tensor.numel())
    signed = tensor.double().flatten().numpy() * (1 - 2 * (bits >> np.uint64(63)).astype(float))
    return torch.from_numpy(np.bincount((bits % np.uint64(BINS)).astype(int), signed, BINS))


def sketches_of(tensors):
    return {
        f"{name}.{field}": value
        for name, tensor in tensors.items()
        for field, value in {
            "sketch": sketch(tensor),
            "spread": spread(tensor),
            "shape": torch.tensor(tensor.shape),
        }.items()
    }


class Oracle(dict):
    """The small tensors and the two pictures by name."""

    def __init__(self, device="cpu"):
        pictures = {name: read_picture(ORACLE / f"case/{name}.png").pixels for name in ("content", "reference")}
        tensors = load_file(ORACLE / "case/small.safetensors") | pictures
        super().__init__({name: tensor.to(device) for name, tensor in tensors.items()})
        self.sketches = load_file(SKETCHES)

    def error(self, name, found):
        if name in self:
            return relative_error(found.cpu(), self[name].cpu())
        assert list(found.shape) == self.sketches[f"{name}.shape"].tolist()
        return float((sketch(found.cpu()) - self.sketches[f"{name}.sketch"]).norm() / self.sketches[f"{name}.spread"])

    def check(self, name, found):
        error = self.error(name, found)
        print(f"stage {name}: {error:.1e}")
        assert error < STAGE_TOLERANCE

    def clip_pixels(self, picture):
        """As the authors make CLIP's input: cut to 8 bits, scaled by Pillow, and cropped to the centre."""
        levels = (((self[picture] - 0.5) / 0.5 / 2 + 0.5) * 255).floor()
        image = Image.fromarray(levels[0].movedim(0, -1).byte().cpu().numpy())
        width, height = (side * 224 // min(image.size) for side in image.size)
        pixels = torch.from_numpy(np.array(image.resize((width, height), Image.Resampling.BICUBIC))) / 255
        top, left = (height - 224) // 2, (width - 224) // 2
        pixels = pixels[top : top + 224, left : left + 224].movedim(-1, 0)[None]
        return normalise(pixels, CLIP_MEAN, CLIP_STD).to(levels.device)


class Stages:
    """One host's own results, which take the place of the large tensors as inputs to later stages."""

    def __init__(self, oracle, clip_hidden, semantic, style, features):
        self.hidden = hidden = cache(lambda picture: clip_hidden(oracle.clip_pixels(picture)))
        self.features = cache(lambda picture: features(oracle[f"{picture}_feature_latent"], semantic(hidden(picture))))
        self.style_prompt = cache(lambda: style(hidden("warped")))


if __name__ == "__main__":
    save_file(sketches_of(load_file(LARGE)), SKETCHES)
