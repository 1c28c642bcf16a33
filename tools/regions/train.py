"""Rebuilds dgpst/region_head.safetensors from the four exemplars: `python tools/regions/train.py`."""

from random import Random

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from tqdm import trange
from variations import load_exemplars, variation

from dgpst.imaging.images import resample, resize
from dgpst.models.devices import best_device, compute_dtype
from dgpst.models.dino import Dino
from dgpst.regions.head import HEAD_FILE, PIXELS_PER_CELL, RegionHead
from dgpst.regions.parts import CHANNELS
from dgpst.settings import DINOV2

PICTURES = 1400
STEPS = 6000
BATCH = 8
CROP_CELLS = 12
EMPHASIS = {"glasses": 1.5, "eyes": 1.2, "brows": 2.0, "mouth": 1.5, "lips": 2.5}

Sample = tuple[Tensor, Tensor, Tensor]


@torch.no_grad()
def samples(device: torch.device) -> list[Sample]:
    """Features, pixels and part shares of each variation, stored small."""
    dino, exemplars = Dino.load(DINOV2, device).to(device), load_exemplars()
    made = []
    for seed in trange(PICTURES, desc="variations"):
        image, regions = variation(exemplars, seed)
        features = dino(image).cpu()
        size = (features.shape[-1] * PIXELS_PER_CELL,) * 2
        shares = (resample(regions, size).clamp(0, 1) * 255).round().byte()
        made.append((features.bfloat16(), resize(image, size).bfloat16(), shares))
    return made


def crop(sample: Sample, rng: Random) -> list[Tensor]:
    cells = sample[0].shape[-1]
    # Reaching past the ends and clamping gives the picture's borders their share of the crops.
    top, left = (min(cells - CROP_CELLS, max(0, rng.randint(-3, cells - CROP_CELLS + 3))) for _ in "yx")
    steps = (x.shape[-1] // cells for x in sample)
    return [
        x.narrow(2, top * n, CROP_CELLS * n).narrow(3, left * n, CROP_CELLS * n)
        for x, n in zip(sample, steps, strict=True)
    ]


def train(data: list[Sample], device: torch.device) -> RegionHead:
    rng = Random(0)
    torch.manual_seed(0)
    head = RegionHead().to(device)
    borders = [parameter for name, parameter in head.named_parameters() if not name.startswith("read.")]
    optimiser = torch.optim.AdamW([{"params": head.read.parameters(), "weight_decay": 2.0}, {"params": borders}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [1e-3, 4e-3], total_steps=STEPS, pct_start=0.1)
    emphasis = torch.tensor([EMPHASIS.get(part, 1.0) for part in CHANNELS], device=device)
    for _ in trange(STEPS, desc="training"):
        crops = zip(*(crop(sample, rng) for sample in rng.sample(data, BATCH)), strict=True)
        features, image, shares = (
            torch.cat(x).to(device, torch.float32, memory_format=torch.channels_last) for x in crops
        )
        # Four faces are few: dropping and shifting features keeps the read-out from leaning on any of them.
        features = F.dropout2d(features, 0.5) + 0.5 * torch.randn_like(features[..., :1, :1])
        with torch.autocast("cpu", torch.bfloat16, enabled=compute_dtype(device) == torch.bfloat16):
            pixels, patches = head(features, image)
        loss = F.cross_entropy(pixels.float(), shares / 255, emphasis)
        loss = loss + 0.5 * F.cross_entropy(patches.float(), F.avg_pool2d(shares / 255, PIXELS_PER_CELL), emphasis)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return head


if __name__ == "__main__":
    device = best_device()
    trained = train(samples(device), device)
    save_file({name: value.cpu().contiguous() for name, value in trained.state_dict().items()}, HEAD_FILE)
