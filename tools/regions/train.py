"""Step 3: fits dgpst/regions/head.safetensors to a labelled folder: `python tools/regions/train.py FOLDER`.

FOLDER/scenes holds pictures with nobody in them. The defaults are meant for a GPU of 40 GB, and none has run them.
On a CPU, `--resume --variations 4000 --steps 6000 --batch 8 --rate 2e-3` takes 75 minutes.
"""

import argparse
from pathlib import Path

import torch
from losses import DEVICE, batch_loss
from pool import Pool
from safetensors.torch import load_file, save_file
from tqdm import trange

from dgpst.regions.head import HEAD_FILE, RegionHead

FILLED_AT = 0.85
"""The share of the steps after which no more variations are made."""


def train(head: RegionHead, pool: Pool, steps: int, batch: int, rate: float) -> None:
    rest = [parameter for name, parameter in head.named_parameters() if not name.startswith("cells.read.")]
    groups = [{"params": head.cells.read.parameters(), "weight_decay": 1.0}, {"params": rest, "weight_decay": 0.05}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [rate / 4, rate], steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    usual = torch.zeros((), device=DEVICE)
    for step in (progress := trange(steps, mininterval=10)):
        loss = batch_loss(head, pool.drawn(batch, step / steps / FILLED_AT))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 3.0)
        optimiser.step()
        schedule.step()
        usual.lerp_(loss.detach(), 1 / min(step + 1, 100))
        if step % 100 == 0:
            progress.set_postfix(loss=float(usual), refresh=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--variations", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rate", type=float, default=5e-3)
    parser.add_argument("--resume", action="store_true", help="start from the bundled weights")
    options = parser.parse_args()
    variations = Pool(options.folder, options.variations, DEVICE)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    trained = RegionHead().to(DEVICE, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    if options.resume:
        trained.load_state_dict(load_file(HEAD_FILE))
    train(trained, variations, options.steps, options.batch, options.rate)
    weights = trained.state_dict().items()
    save_file({name: (x.half() if x.ndim > 1 else x).contiguous() for name, x in weights}, HEAD_FILE)
