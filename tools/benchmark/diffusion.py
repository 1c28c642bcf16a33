"""Times the command and the ComfyUI graph beside the baseline, and checks them against it and the oracle."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import contestants
import torch
from comfyui import COMFYUI, ROOT
from contestants import Job, Models, Result
from safetensors.torch import load_file
from table import header, row
from torch import Tensor

from dgpst import Settings, read_picture, write_picture
from dgpst.imaging.images import resize
from dgpst.settings import DEFAULTS

ORACLE = ROOT / "tests/oracle"
ORACLE_JOB, LEAST_ORACLE_DB = "oracle", 35
BASELINE, FAITHFUL = "baseline", "command:faithful"
SHORT = Settings(inversion_steps=3, sampling_steps=7)
"""A fifth of the network calls, each of which costs the same as in a whole run."""
RUNNERS = {BASELINE: (contestants.command, None)} | {
    f"{host.__name__}:{preset}": (host, preset)
    for host in (contestants.command, contestants.graph)
    for preset in ("faithful", "fast")
}


def add_options(parser: argparse.ArgumentParser) -> None:
    for option in ("--checkpoint", "--clip-vision", "--weights", "--sd-config"):
        parser.add_argument(option, type=Path, help="as for dgpst transfer; without them, the stand-ins")
    parser.add_argument(
        "--sizes", "--size", nargs="+", default=["256", "512", "768", "320x448"], metavar="N|WxH",
        help="the first is also run cold, with a new reference and as a batch",
    )  # fmt: skip
    parser.add_argument(
        "--more-sizes", nargs="+", default=[], metavar="N|WxH", help="for the baseline and the faithful command alone"
    )
    parser.add_argument(
        "--short-sizes", nargs="+", default=[], metavar="N|WxH", help="as --more-sizes, with a fifth of the steps"
    )
    parser.add_argument("--only", nargs="+", choices=list(RUNNERS), default=list(RUNNERS))
    parser.add_argument("--pairs-only", action="store_true", help="warm up on the oracle's pair; no other extra runs")


def standins(folder: Path) -> Models:
    weights = Path.home() / ".cache/dgpst/standins"
    subprocess.run([sys.executable, ORACLE / "standin_weights.py", weights], check=True)
    if COMFYUI is None:
        sys.exit("The stand-ins borrow ComfyUI's tokenizer; set COMFYUI_PATH.")
    config = shutil.copytree(ORACLE / "sd15-config", folder / "config")
    shutil.copytree(COMFYUI / "comfy/sd1_tokenizer", config / "tokenizer")
    files = "checkpoints/standin-sd15.safetensors", "clip_vision/standin-vit-h", "dgpst/standin"
    return Models(*(weights / name for name in files), sd_config=config)


class Pairs:
    """Makes jobs. Each picture is cropped a little more than the last, so that no cache has seen it."""

    def __init__(self, content: Tensor, reference: Tensor, folder: Path) -> None:
        self.content, self.reference, self.folder, self._numbers = content, reference, folder, count()
        folder.mkdir()

    def fresh(self, image: Tensor, size: str) -> Path:
        number, (width, _, height) = next(self._numbers), size.partition("x")
        path = self.folder / f"{number}.png"
        write_picture(path, resize(image[..., number:, number:], (int(height or width), int(width))))
        return path

    def job(self, name: str, size: str, contents: int = 1) -> Job:
        return Job(name, [self.fresh(self.content, size) for _ in range(contents)], self.fresh(self.reference, size))

    def warm(self, sizes: list[str], suffix: str = "") -> list[Job]:
        """A GPU records its kernels on the first pair of each size, so there the second counts."""
        return [self.job(size + suffix, size) for size in sizes for _ in range(1 + torch.cuda.is_available())]


def plan(pairs: Pairs, given: argparse.Namespace) -> list[Job]:
    jobs = pairs.warm([*given.sizes, *given.more_sizes])
    ours, theirs = (Path(shutil.copy(ORACLE / f"case/{name}.png", pairs.folder)) for name in ("content", "reference"))
    if given.pairs_only:
        return [Job(ORACLE_JOB, [ours], theirs), *jobs]
    first, after = given.sizes[0], 1 + torch.cuda.is_available()
    extra = Job(f"{first}, new reference", jobs[after - 1].contents, pairs.fresh(pairs.reference, first))
    jobs[after:after] = [extra, pairs.job(f"{first}, batch of 2", first, 2)]
    return [pairs.job(f"{first}, cold", first), *jobs, Job(ORACLE_JOB, [ours], theirs)]


def rounds(pairs: Pairs, given: argparse.Namespace) -> Iterator[tuple[str, list[Job], Settings]]:
    """Each is one process: its runner's name, its jobs and their steps."""
    jobs = plan(pairs, given)
    for name in RUNNERS:
        own = [job for job in jobs if name != BASELINE or "," not in job.name or job is jobs[0]]
        if name not in (BASELINE, FAITHFUL):
            own = [job for job in own if job.name in given.sizes or job.name not in given.more_sizes]
        yield name, own, DEFAULTS
    if given.short_sizes:
        jobs = [pairs.job("64 short, cold", "64"), *pairs.warm(given.short_sizes, " short")]
        yield from ((name, jobs, SHORT) for name in (BASELINE, FAITHFUL))


def psnr(found: Path, expected: Tensor) -> float:
    return float(-10 * (read_picture(found).pixels - expected).square().mean().log10())


def report(name: str, job: Job, result: Result, base: dict[str, Result], oracle: Tensor | None) -> bool:
    """Prints a row. False if a faithful result fails the oracle."""
    # The baseline keeps nothing between pairs, so its time for one serves the rows that it does not run.
    beside = base.get(job.name) or base.get(job.name.partition(",")[0])
    read = result.reading
    ratio = f"{beside.reading.units * len(job.contents) / read.units:.2f}" if beside else ""
    expected = read_picture(base[job.name].pictures[0]).pixels if job.name in base and name != BASELINE else None
    expected = oracle if job.name == ORACLE_JOB and oracle is not None else expected
    decibels = None if expected is None else psnr(result.pictures[0], expected)
    stages = ", ".join(f"{stage} {seconds:.3g}" for stage, seconds in read.stages.items())
    quality = "" if decibels is None else f"{decibels:.1f}"
    row(
        name,
        job.name,
        f"{read.seconds:.4g}",
        f"{read.unit:.3g}",
        ratio,
        quality,
        f"{read.peak_bytes / 1e9:.2f}",
        stages,
    )
    return decibels is None or expected is not oracle or name.endswith("fast") or decibels >= LEAST_ORACLE_DB


def run(content: Tensor, reference: Tensor, given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, own = Path(scratch), (given.checkpoint, given.clip_vision, given.weights)
        if any(own) and not all(own):
            sys.exit("Give --checkpoint, --clip-vision and --weights together, or none of them.")
        models = Models(*own, given.sd_config) if all(own) else standins(folder)
        oracle = None if all(own) else load_file(ORACLE / "case/small.safetensors")["image"]
        base, passed = {}, True
        header("run", "job", "seconds", "a unit", "ratio in units", "dB", "peak GB", "stages, seconds")
        for name, own_jobs, steps in rounds(Pairs(content, reference, folder / "pictures"), given):
            host, preset = RUNNERS[name]
            if name not in given.only:
                continue
            if host is contestants.graph and not (COMFYUI and models.checkpoint.is_file()):
                print(f"{name} is left out: it needs COMFYUI_PATH and a single-file checkpoint.", file=sys.stderr)
                continue
            results = host(own_jobs, models, preset, steps, Path(tempfile.mkdtemp(dir=folder)))
            for job, following, result in zip(own_jobs, [*own_jobs[1:], None], results, strict=True):
                if name == BASELINE:
                    base[job.name] = result
                if following is None or following.name != job.name:
                    passed &= report(name, job, result, base, oracle)
    if not passed:
        sys.exit(f"A faithful result is under {LEAST_ORACLE_DB} dB from the oracle.")
