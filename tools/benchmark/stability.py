"""How little the instant engine's result moves when it should not, on a labelled folder. All figures are CIE76."""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from quality import labelled_photos, labels, with_next
from table import header, row
from torch import Tensor
from tqdm import tqdm

from dgpst import InstantEngine, read_picture
from dgpst.evaluation.scores import lab
from dgpst.imaging.colour import to_lab
from dgpst.regions.parts import PARTS

FRAMES, STEP = 8, 2


def flicker(frames: Tensor) -> Tensor:
    """Each point's change from one frame to the next."""
    colours = to_lab(frames)
    return (colours[1:, ..., :-STEP] - colours[:-1, ..., STEP:]).norm(dim=1).flatten()


def figures(engine: InstantEngine, photo: Path, next_photo: Path) -> dict[str, float]:
    content, reference = read_picture(photo).pixels, read_picture(next_photo).pixels
    width = reference.shape[-1]
    wide = (F.pad(reference, (left, 3 * width - left, 0, 0), value=0.5) for left in (3 * width // 2, 0))
    centred, aside = (lab(engine.transfer(content, frame)) for frame in wide)
    found = {"own reference": np.linalg.norm(lab(engine.transfer(content, content)) - lab(content), axis=-1).mean()}
    for part in ("skin", "hair"):
        if (here := np.isin(labels(photo), PARTS[part].labels)).any():
            found[f"reference off centre, {part}"] = np.linalg.norm((centred - aside)[here].mean(0))
    pan = torch.cat([content.narrow(3, STEP * n, content.shape[-1] - STEP * FRAMES) for n in range(FRAMES)])
    steady, plain = (flicker(engine.transfer(pan, reference, steady=steady)) for steady in (True, False))
    found["pan, steady"], found["pan, steady, 99th percentile of points"] = steady.mean(), steady.quantile(0.99)
    found["pan, frame by frame"] = plain.mean()
    return {name: float(value) for name, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=12)
    given = parser.parse_args()
    photos, engine = labelled_photos(parser, given.folder), InstantEngine.load()
    pairs = with_next(photos)[: given.pairs]
    results = [figures(engine, *pair) for pair in tqdm(pairs, leave=False)]
    header(f"{len(pairs)} pairs", "mean", "worst pair")
    for name in results[0]:
        values = [result[name] for result in results if name in result]
        row(name, f"{np.mean(values):.2f}", f"{max(values):.2f}")


if __name__ == "__main__":
    main()
