"""Runs `dgpst ARGUMENTS`, or the baseline on the same arguments, and prints each picture's stages as JSON."""

import json
import sys
import time
from collections import Counter
from functools import partial
from typing import Any
from unittest.mock import patch

import baseline
import torch

from dgpst import Settings, cli, read_picture
from dgpst.cli import transfer
from dgpst.cli.arguments import parser
from dgpst.diffusion import ddim
from dgpst.files.jobs import Job
from dgpst.models.devices import best_device
from dgpst.standalone.loading import load_networks
from dgpst.standalone.networks import Networks

STAGES = [
    (Networks, "clip_hidden", "CLIP"),
    (Networks, "encode", "encode"),
    (Networks, "features", "features"),
    (baseline, "features", "features"),
    (ddim, "invert", "inversion"),
    (ddim, "sample", "sampling"),
    (Networks, "decode", "decode"),
]
seconds: dict[str, float] = Counter()  # pyright: ignore[reportAssignmentType]
running: set[str] = set()


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.monotonic()


def time_as(owner: Any, name: str, stage: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any, **options: Any) -> Any:
        # A stage that calls itself counts once.
        if stage in running:
            return function(*arguments, **options)
        running.add(stage)
        start, result = now(), function(*arguments, **options)
        took = now() - start
        seconds[stage] += took
        running.remove(stage)
        return result

    setattr(owner, name, timed)


def write_and_report(job: Job, *arguments: Any, write: Any = Job.write) -> None:
    write(job, *arguments)
    on_gpu = torch.cuda.is_available() and torch.cuda.max_memory_reserved()
    print(json.dumps({"file": str(job.out), "stages": seconds, "on_gpu": on_gpu}), flush=True)
    seconds.clear()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()


def run_baseline(arguments: list[str], steps: Settings) -> int:
    given, device = parser().parse_args(arguments), best_device()
    networks = load_networks(given.checkpoint, given.clip_vision, given.weights, given.sd_config, device, "fp32")
    networks.to(device)
    for content in sorted(given.content.iterdir()):
        ours, theirs = (read_picture(path).pixels.to(device) for path in (content, given.reference / content.name))
        result = baseline.generate(networks, ours, theirs, steps)
        write_and_report(Job(content, None, given.out / content.name, "picture"), result)
    return 0


if __name__ == "__main__":
    for entry in STAGES:
        time_as(*entry)
    Job.write = write_and_report  # pyright: ignore[reportAttributeAccessIssue]
    runner, inversion_steps, sampling_steps, *arguments = sys.argv[1:]
    # The command has no options for the steps.
    settings = partial(Settings, inversion_steps=int(inversion_steps), sampling_steps=int(sampling_steps))
    with patch.object(transfer, "Settings", settings):
        sys.exit(run_baseline(arguments, settings()) if runner == "baseline" else cli.main(arguments))
