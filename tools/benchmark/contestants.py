"""The three ways to run the diffusion method. Each takes all the jobs in one new process."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import comfyui
import torch
from pace import PacedMeter, Reading

from dgpst import Settings

NODE_STAGES = {
    "DGPST_SemanticWarp": "warp with its encodes",
    "VAEEncode": "encode",
    "DGPST_DDIMInverse": "inversion",
    "DGPST_StyleAdapter": "CLIP",
    "SamplerCustom": "sampling",
    "VAEDecode": "decode",
}


@dataclass(frozen=True)
class Models:
    checkpoint: Path
    clip_vision: Path
    weights: Path
    sd_config: Path | None


@dataclass(frozen=True)
class Job:
    name: str
    contents: list[Path]
    reference: Path


@dataclass(frozen=True)
class Result:
    reading: Reading
    """The peak is the process's resident memory, or the GPU's. For a graph on a GPU, it is read at the end."""
    pictures: list[Path]


def command(jobs: list[Job], models: Models, preset: str | None, steps: Settings, folder: Path) -> Iterator[Result]:
    """`dgpst transfer` on two folders. Without a preset, the baseline on the same."""
    pairs = [(content, job.reference) for job in jobs for content in job.contents]
    for side, pictures in zip(("contents", "references"), zip(*pairs, strict=True), strict=True):
        (folder / side).mkdir()
        for index, picture in enumerate(pictures):
            shutil.copyfile(picture, folder / side / f"{index:03}.png")
    arguments = ["transfer", folder / "contents", folder / "references", "-o", folder / "out", "--engine", "diffusion"]
    arguments += ["--raw", "--size", "0", "--preset", preset or "faithful"]
    arguments += [f"--{name.replace('_', '-')}={path}" for name, path in vars(models).items() if path]
    runner = ["ours" if preset else "baseline", str(steps.inversion_steps), str(steps.sampling_steps)]
    line, meter = [sys.executable, Path(__file__).with_name("timed_child.py"), *runner, *arguments], PacedMeter()
    with (folder / "log").open("w") as log, subprocess.Popen(line, stdout=subprocess.PIPE, stderr=log) as child:
        meter.watch(child.pid)
        reports = (json.loads(line) for line in child.stdout or () if line.startswith(b"{"))
        for job in jobs:
            if len(done := [report for _, report in zip(job.contents, reports, strict=False)]) < len(job.contents):
                raise RuntimeError((folder / "log").read_text())
            reading = meter.read(dict(sum((Counter(report["stages"]) for report in done), Counter())))
            peak = max(report["on_gpu"] for report in done) or reading.peak_bytes
            yield Result(replace(reading, peak_bytes=peak), [Path(report["file"]) for report in done])


def graph(jobs: list[Job], models: Models, preset: str | None, steps: Settings, folder: Path) -> Iterator[Result]:
    """The dgpst_paper workflow on ComfyUI's server, with no flag that bears on speed."""
    clip = models.clip_vision / "model.safetensors" if models.clip_vision.is_dir() else models.clip_vision
    links = {
        "custom_nodes/dgpst": comfyui.ROOT,
        f"models/checkpoints/{models.checkpoint.name}": models.checkpoint,
        f"models/clip_vision/{clip.name}": clip,
        "models/dgpst/weights": models.weights,
    }
    for name, source in links.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).symlink_to(source.resolve())
    shutil.copytree(jobs[0].reference.parent, folder / "input")
    chosen = {"ckpt_name": models.checkpoint.name, "clip_name": clip.name, "weights": "weights", "preset": preset}
    chosen |= {"inversion_steps": steps.inversion_steps, "Sampling steps.value": steps.sampling_steps}
    on_cpu, meter = not (torch.cuda.is_available() or torch.backends.mps.is_available()), PacedMeter()
    installation = comfyui.COMFYUI
    assert installation
    with comfyui.serving(installation, folder, *["--cpu"] * on_cpu) as (address, pid):
        meter.watch(pid)
        for job in jobs:
            pictures = {"Content.image": job.contents[0].name, "Reference.image": job.reference.name, "size": 0}
            prompt = comfyui.prompt_of(comfyui.ROOT / "workflows/dgpst_paper.json", chosen | pictures)
            _batch(prompt, job.contents)
            nodes, saved = comfyui.queue(address, prompt)
            reading = meter.read({stage: nodes[kind] for kind, stage in NODE_STAGES.items() if kind in nodes})
            if torch.cuda.is_available():
                card = comfyui.get(address, "system_stats")["devices"][0]
                reading = replace(reading, peak_bytes=card["vram_total"] - card["vram_free"] + card["torch_vram_free"])
            yield Result(reading, [folder / "output" / name for name in saved])


def _batch(prompt: comfyui.Prompt, contents: list[Path]) -> None:
    first = next(key for key, node in prompt.items() if node["inputs"].get("image") == contents[0].name)
    sizing = next(node["inputs"] for node in prompt.values() if node["inputs"].get("image") == [first, 0])
    for content in contents[1:]:
        prompt[content.name] = {"class_type": "LoadImage", "inputs": {"image": content.name}}
        both = {"image1": sizing["image"], "image2": [content.name, 0]}
        prompt[f"with {content.name}"] = {"class_type": "ImageBatch", "inputs": both}
        sizing["image"] = [f"with {content.name}", 0]
