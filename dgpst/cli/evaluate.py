"""`dgpst evaluate`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ..diffusion.warp import Side, warp
from ..errors import InputError
from ..evaluation.figures import Pair, Scorer
from ..evaluation.report import FILES, Report
from ..files.atomic import check_writable
from ..files.dataset import Example, find_examples
from ..files.folders import namesakes, pictures_in
from ..files.jobs import attempt, outputs
from ..files.reading import read_picture
from ..files.writing import write_picture
from ..imaging.images import Size, check_same_frame, resize, size_of, to_working_size
from ..regions.labels import to_labels
from ..settings import SIDE_MULTIPLE, USUAL_NETWORKS, VARIANTS, Settings, check_size
from .engines import NEEDED, Models, check_diffusion_files, judge_source
from .extras import require

Method = Callable[[int, Pair], Tensor]
"""From a pair and its place in the list to its result."""


INPUTS = ("content", "reference", "warped")


def _pairs(given: Namespace) -> list[tuple[Example, Example]]:
    contents = find_examples(given.data, held_out=True)
    if given.references is None:
        if len(contents) < 2:
            raise InputError(f"Each picture takes the next one's look, and {given.data} holds one; add --references.")
        references = [*contents[1:], contents[0]]
    elif given.references.is_file():
        references = [Example(given.references)] * len(contents)
    else:
        by_path = {example.picture: example for example in find_examples(given.references, held_out=True)}
        contents = contents[: given.pairs]
        references = [by_path[path] for path in _partners(contents, list(by_path), given.references)]
    return list(zip(contents, references, strict=True))[: given.pairs]


def _partners(contents: list[Example], candidates: list[Path], folder: Path) -> list[Path]:
    pictures, present = [example.picture for example in contents], set(candidates)
    # Of pictures that share a name, the later ones have results such as a.tif.png.
    partners = [
        own if own.stem != picture.stem and own in present else namesake
        for picture, own, namesake in zip(
            pictures, outputs(pictures, folder), namesakes(pictures, candidates), strict=True
        )
    ]
    if None in partners:
        lone = contents[partners.index(None)].picture
        raise InputError(f"{folder} has no picture named {lone.stem} to pair with {lone}.")
    return list(filter(None, partners))


def _methods(given: Namespace, contents: list[Example], models: Models, settings: Settings) -> dict[str, Method]:
    """The folders of results to read, then the engines to run."""
    methods: dict[str, Method] = {}
    for folder in given.results:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; --results takes folders of NAME.png.")
        files = _partners(contents, pictures_in(folder), folder)
        # A folder may be named as a variant is, or as a column of the contact sheet.
        name = f"{folder}/" if str(folder) in (*VARIANTS, "instant", *INPUTS) else str(folder)
        methods[name] = lambda index, pair, files=files: read_picture(files[index]).pixels

    def generate(name: str, files: list[Path], index: int, pair: Pair) -> Tensor:
        if name == "instant":
            result = models.instant.transfer(pair.content, pair.reference)
        else:
            result = models.diffusion.generate(pair.content, pair.reference, replace(settings, **VARIANTS[name]))
        write_picture(files[index], result)
        # As it was saved, so that scoring the folder again gives the same figures.
        return read_picture(files[index]).pixels

    for name in given.variants or ([] if given.results else ["full" if given.weights else "instant"]):
        if (folder := given.out / name).exists():
            raise InputError(f"{folder} exists; score it with --results, or choose a new --out.")
        methods[name] = partial(generate, name, outputs([example.picture for example in contents], folder))
    return methods


def _at_size(result: Tensor, size: Size, short_side: int) -> Tensor:
    """Scaled as the content was, so that an untouched picture scores as one."""
    check_same_frame("A result", size_of(result), "its content", size, SIDE_MULTIPLE)
    return resize(to_working_size(result, 0 if size_of(result) == size else short_side)[:, :3], size)


@torch.inference_mode()
def evaluate(given: Namespace) -> int:
    require("train", "Evaluation")
    check_size(given.size)
    if given.pairs is not None and given.pairs < 1:
        raise InputError(f"--pairs is {given.pairs}; it must be 1 or more.")
    diffusion = any(getattr(given, name) for name in NEEDED) or bool(set(given.variants) - {"instant"})
    if diffusion:
        check_diffusion_files(given)
    if taken := [name for name in FILES if (given.out / name).exists()]:
        raise InputError(f"{given.out / taken[0]} exists; choose a new --out.")
    check_writable(given.out)
    pairs, models, settings = _pairs(given), Models(given), Settings(size=0, framing="centre_crop")
    methods = _methods(given, [content for content, _ in pairs], models, settings)
    sources = {figure: judge_source(given, figure) for figure in USUAL_NETWORKS}
    scorer = Scorer(sources, given.device)
    labelled = all(example.labelled for pair in pairs for example in pair)
    report = Report(
        notes={figure: scorer.missing.get(figure, source.name) for figure, source in sources.items()}
        | {"warp": "diffusion features" if diffusion else "DINOv2, in place of the diffusion features"}
        | {"labels": "the data's own" if labelled else "model-labelled where the data has none"},
        substitutes={
            figure: source.name
            for figure, source in sources.items()
            if source.name != USUAL_NETWORKS[figure] and figure not in scorer.missing
        },
    )

    @lru_cache(maxsize=2)
    def read(example: Example) -> tuple[Side, Tensor]:
        pixels = read_picture(example.picture).pixels
        image = to_working_size(pixels, given.size)[:, :3]
        size = size_of(image)
        labels = (
            example.labels(size, size_of(pixels)) if example.labelled else to_labels(models.regions(image), size).cpu()
        )
        features = (
            models.diffusion.features(image, settings) if diffusion else models.instant.finder.dino.last_layer(image)
        )
        return Side(image, features), labels

    def score(index: int, content: Example, reference: Example) -> None:
        (ours, labels), (theirs, reference_labels) = read(content), read(reference)
        pair = Pair(ours.image, theirs.image, labels, reference_labels, warp(ours, theirs).image)
        results = {name: _at_size(run(index, pair), size_of(labels), given.size) for name, run in methods.items()}
        figures = {name: scorer(pair, result) for name, result in results.items()}
        first, *others = results
        figures[first]["labels_carried"] = pair.labels_carried(ours.features, theirs.features)
        for name in others:
            # Equal pictures count as one level apart in one value, so that the mean stays finite.
            error = (results[name] - results[first]).square().mean().clamp(min=255**-2 / results[name].numel())
            figures[name]["dB_from_first"] = float(-10 * error.log10())
        inputs = dict(zip(INPUTS, (pair.content, pair.reference, pair.warped), strict=True))
        report.add(content.picture.name, figures, inputs | results)

    for index, (content, reference) in enumerate(tqdm(pairs, leave=False, disable=None)):
        if failure := attempt(partial(score, index, content, reference), content.picture):
            report.failed[content.picture.name] = failure
            tqdm.write(f"dgpst: {failure}", file=sys.stderr)
    if not report.rows:
        raise InputError(f"None of the {len(pairs)} pairs could be scored.")
    report.write(given.out)
    print(report.table(), end="")
    if report.failed:
        raise InputError(f"{len(report.failed)} of {len(pairs)} pairs failed; the report is of the others.")
    return 0
