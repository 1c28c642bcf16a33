"""The medium beside EbSynth (github.com/jamriska/ebsynth), on the same guides and in one run."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from table import header, row
from torch import Tensor

from dgpst import InstantEngine, read_picture, write_picture
from dgpst.evaluation.judges import Gram, Identity
from dgpst.evaluation.perceptual import Source
from dgpst.imaging.colour import from_lab
from dgpst.imaging.images import resample, resize, scaled, size_of
from dgpst.instant.lender import Lender
from dgpst.instant.medium.repaint import Repainting
from dgpst.instant.medium.surface import Surfaces
from dgpst.instant.policy import Taking
from dgpst.instant.portrait import Portrait
from dgpst.settings import SIZE, USUAL_NETWORKS


def ebsynth(program: Path, plan: Repainting, lender: Portrait, folder: Path) -> tuple[Tensor, float]:
    """Its guides are the underdrawing's grey and the surfaces. It is spared the reference's mirror image."""
    source, wanted = plan.stock.sheet, plan.wanted
    half = scaled(size_of(source.lab), 1 / plan.scale)
    half = half[0], half[1] // 2
    style = resample(source.lab[..., : source.lab.shape[3] // 2], half)
    parts = Surfaces.of(style, lender).shares
    pictures = {"style": from_lab(style), "their_grey": style[:, :1] / 100, "our_grey": wanted.lab[:, :1] / 100}
    pictures |= {"their_parts": parts[:, 1:], "our_parts": plan.ours.shares[:, 1:]}
    for name, picture in pictures.items():
        write_picture(folder / f"{name}.png", picture.clamp(0, 1))
    guides = "-guide their_grey.png our_grey.png -weight 3 -guide their_parts.png our_parts.png -weight 1"
    start = time.perf_counter()
    command = [program.resolve(), "-style", "style.png", *guides.split(), "-output", "out.png"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    return read_picture(folder / "out.png").pixels[:, :3], seconds


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ebsynth", type=Path)
    parser.add_argument("--contents", type=Path, nargs="+", required=True, help="taken in turn")
    parser.add_argument("--references", type=Path, nargs="+", required=True)
    for name in ("gram", "identity"):
        parser.add_argument(f"--{name}", default=USUAL_NETWORKS[name], help="a timm model")
    given = parser.parse_args()
    engine = InstantEngine.load(device="cpu")
    gram, identity = Gram(Source(given.gram, True)), Identity(Source(given.identity, True))
    figures: dict[str, list[list[float]]] = {"DGPST": [], "EbSynth": []}
    for number, path in enumerate(given.references):
        content, reference = (read_picture(x).pixels for x in (given.contents[number % len(given.contents)], path))
        content = resize(content, size := scaled(size_of(content), SIZE / min(size_of(content))))
        styled, seen, lender = engine.transfer(content, reference), engine.analyse(content), engine.lender(reference)
        start = time.perf_counter()
        plan = Repainting.of(styled, size, seen, Lender(lender, None, reference), Taking.of())
        ours = plan.marks().picture, time.perf_counter() - start
        with tempfile.TemporaryDirectory() as folder:
            theirs = ebsynth(given.ebsynth, plan, lender, Path(folder))
        for rows, (picture, seconds) in zip(figures.values(), (ours, theirs), strict=True):
            picture = resize(picture, size)
            distance = identity(picture, content, seen.regions)
            rows.append([seconds, float(gram(picture, resize(reference, size))), float(distance)])
    table = torch.tensor(list(figures.values()))
    best = (table == table.amin(0)).sum(1)
    header("Mean (pairs won)", "seconds", "Gram loss", "identity distance")
    for name, means, counts in zip(figures, table.mean(1).tolist(), best.tolist(), strict=True):
        row(name, *(f"{mean:.3g} ({count})" for mean, count in zip(means, counts, strict=True)))


if __name__ == "__main__":
    main()
