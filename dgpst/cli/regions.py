"""`dgpst regions`."""

from argparse import Namespace
from functools import partial
from typing import Any

import torch

from ..errors import InputError
from ..files.jobs import Job, attempt, plan
from ..files.reading import read_picture
from ..imaging.images import size_of
from ..regions.choice import Choice
from ..regions.labels import to_labels
from .engines import Models
from .running import Bar, end_with


@torch.inference_mode()
def regions(given: Namespace) -> int:
    of_masks = [name for name in ("only", "feather", "grow") if getattr(given, name) is not None]
    if given.preview and of_masks:
        raise InputError(f"--{of_masks[0]} shapes a mask, and --preview shows all parts; leave out one of the two.")
    choice, models = Choice.of(given.only, given.person, given.feather or 0, given.grow or 0), Models(given)
    kind = "preview" if given.preview else "mask" if of_masks or choice.person else "labels"
    jobs = plan(given.content, None, given.out, kind=kind, overwrite=given.overwrite)
    if kind == "labels" and jobs[0].out.suffix.lower() != ".png":
        raise InputError(f"A label map must be a PNG, which {given.out} is not; give a folder, or a .png name.")

    def work(job: Job) -> None:
        picture = read_picture(job.content)
        image = picture.pixels
        if kind == "labels":
            job.write(to_labels(models.regions(image), size_of(image)) / 255)
        elif kind == "preview":
            job.write(models.instant.preview(picture, person=choice.person, regions=models.parsed(image)))
        else:
            edge: dict[str, Any] = {"feather": choice.feather, "grow": choice.grow}
            job.write(
                models.instant.mask(picture, given.only, person=choice.person, regions=models.parsed(image), **edge)
            )

    failures = []
    with Bar(len(jobs)) as bar:
        for job in jobs:
            bar.tell(job, failure := attempt(partial(work, job), job.content))
            bar.advance()
            failures += [failure] if failure else []
    end_with(failures, len(jobs))
    return 0
