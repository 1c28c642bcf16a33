"""One graph that has every node of the pack, run by ComfyUI's own executor. It needs a process of its own."""

import asyncio
import os
import sys
from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import torch

from dgpst.models import dino

from support import narrow
from support.card import RTX_3060, tensors_in
from support.card_driver import MEMORY, pretending
from support.locations import ROOT

SOFTLY = {"temperature": 0.1}
"""At the usual temperature, rounding alone tips some matches of a warp, and no close bound would hold after it."""


class Elsewhere:
    """Other packs' nodes leave a tensor where they like. This moves it off the card, or onto it."""

    RETURN_TYPES, FUNCTION = ("*",), "move"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"value": ("*",)}}

    def move(self, value):
        from comfy.model_management import get_torch_device

        def moved(tensor):
            return tensor.to(get_torch_device() if tensor.is_cpu else "cpu")

        return ({key: moved(tensor) for key, tensor in value.items()} if isinstance(value, dict) else moved(value),)


def every_node():
    """On the files of `laid_out`."""
    prompt = {}

    def add(key, kind, **inputs):
        prompt[key] = {"class_type": kind, "inputs": inputs}
        return [[key, output] for output in range(5)]

    def elsewhere(link):
        return add(f"{link} elsewhere", "Elsewhere", value=link)[0]

    _add_diffusion(add, elsewhere, *_add_instant(add, elsewhere))
    return prompt


def _add_instant(add, elsewhere):
    content, _, clear, *_ = add("content", "DGPST_LoadPortrait", file="cut-out.png")
    reference = elsewhere(add("reference", "DGPST_LoadPortrait", file="reference.png")[0])
    mask = add("mask", "LoadImageMask", image="mask.png", channel="red")[0]
    masks = {"content_mask": elsewhere(mask), "reference_mask": mask}
    add("hair", "DGPST_PortraitRegions", image=content, hair=True, transparency=clear, selection=elsewhere(mask))
    add("parsed", "DGPST_PortraitRegions", image=reference, parser="tiny", hair=True, mask=mask, mask_is="skin")
    pair = {"content": content, "reference": reference, "size": 64}
    add("instant", "DGPST_InstantTransfer", **pair, **masks, content_transparency=elsewhere(clear), colour=0.5)
    frames = add("frames", "RepeatImageBatch", image=content, amount=2)[0]
    add("video", "DGPST_InstantTransfer", **pair | {"content": frames}, steady=True, keep_complexion=True)
    add("marks", "DGPST_InstantTransfer", **pair | {"content": frames}, steady=True, light=0.5, medium=1.0)
    # Another run's results would be found up to date.
    shoot = {"folder": "shoot", "save_in": str(os.getpid())}
    add("folder", "DGPST_InstantFolder", reference=reference, **shoot, size=64, reference_mask=mask)
    saved = add("saved look", "DGPST_LoadLook", file="saved.look")[0]
    look = add("look", "DGPST_MakeLook", look=saved, reference=content, parts="hair", reference_mask=elsewhere(mask))[0]
    add("kept look", "DGPST_SaveLook", look=look)
    clip = add("file", "LoadVideo", file="clip.mp4")[0]
    add("keyframe", "DGPST_VideoFrame", video=clip)
    add("video file", "DGPST_InstantVideo", video=clip, reference=look, size=64, content_mask=elsewhere(mask))
    add("lut", "DGPST_SaveLUT", before=elsewhere(content), after=["instant", 0])
    add("dinov2 warp", "DGPST_SemanticWarp", content=content, reference=reference, **masks, **SOFTLY)
    return reference, mask


def _add_diffusion(add, elsewhere, reference, mask):
    model, clip, vae, *_ = add("sd", "CheckpointLoaderSimple", ckpt_name=Path(narrow.CHECKPOINT).name)
    clip_vision = add("clip", "CLIPVisionLoader", clip_name=narrow.CLIP_VISION.partition("/")[2])[0]
    adapters, control_net, *_ = add("weights", "DGPST_Loader", weights=Path(narrow.WEIGHTS).name)
    text = add("text", "CLIPTextEncode", clip=clip, text="a photo of a portrait")[0]
    model, vae, *_ = add("speed", "DGPST_Speed", model=model, vae=vae, preset="fast")
    shared = {"model": model, "clip_vision": clip_vision, "adapters": adapters}

    frame = add("frame", "DGPST_LoadPortrait", file="far.png")[0]
    labels = add("labels", "DGPST_PortraitRegions", image=frame, label_map="far.labels.png", hair=True)[1]
    crop, selection, _, regions, close_up = add(
        "close-up", "DGPST_CloseUp", image=frame, selection=elsewhere(mask), regions=labels, largest_person=True
    )
    content = add("sized", "DGPST_WorkingSize", image=crop, size=64)[0]
    reference = elsewhere(add("sized reference", "DGPST_WorkingSize", image=reference, size=64)[0])
    sides = {"content": content, "reference": reference, "content_mask": selection, "reference_mask": mask}
    sides |= {"content_regions": regions, "reference_regions": regions}
    warped = add("warp", "DGPST_SemanticWarp", **sides, **shared, **SOFTLY, vae=vae, conditioning=text)[0]

    clean = add("clean", "VAEEncode", vae=vae, pixels=content)[0]
    clean = add("masked", "SetLatentNoiseMask", samples=clean, mask=elsewhere(mask))[0]
    inverse = {"model": model, "conditioning": text, "inversion_steps": 3, "sampling_steps": 2}
    second = elsewhere(add("clean warp", "VAEEncode", vae=vae, pixels=warped)[0])
    ours, sigmas, theirs, *_ = add("inverted", "DGPST_DDIMInverse", latent=clean, second_latent=second, **inverse)
    theirs = add("kept", "DGPST_KeepResume", latent=elsewhere(theirs), inverted=theirs)[0]
    start = add("start", "DGPST_LatentInit", content=ours, reference=theirs, gamma=0.8)[0]

    look = {"reference": warped, "content": elsewhere(content), "reference_mask": elsewhere(mask), "gamma": 0.8}
    styled = add("style", "DGPST_StyleAdapter", **shared, **look, attention_mask=mask, end_percent=0.9)[0]
    texts = {"positive": text, "negative": text}
    positive, negative, *_ = add("hint", "DGPST_HaarControlNetApply", **texts, control_net=control_net, image=crop)
    sampling = {"positive": positive, "negative": negative, "cfg": 1.5, "add_noise": False, "noise_seed": 0}
    sampling |= {"sampler": add("euler", "KSamplerSelect", sampler_name="euler")[0], "sigmas": sigmas}
    guarded = add("guard", "DGPST_AddGuard", model=styled)[0]
    end = add("end", "SamplerCustom", model=guarded, latent_image=start, **sampling)[0]
    decoded = add("decoded", "VAEDecode", vae=vae, samples=end)[0]
    back = {"original": frame, "styled": elsewhere(decoded), "close_up": close_up, "mask": elsewhere(mask)}
    add("finish", "DGPST_Finish", **back, light=0.5)
    add("overlay", "DGPST_Finish", **back | {"original": elsewhere(frame)}, raw=True)


@dataclass(frozen=True)
class GraphRun:
    tensors: dict[str, list[torch.Tensor]]
    """Those among each node's outputs, on the CPU."""
    offered: set[str]
    executed: set[str]
    dinov2: set[tuple[str, torch.dtype]]
    """Where its weights are, and their type."""
    unet: set[str]
    """Where its weights were left."""
    products: Counter


def run_graph(base, models, flags, make=RTX_3060, free=MEMORY):
    """With no `make`, on the CPU."""
    import comfy.options

    sys.argv[1:] = [*flags, *([] if make else ["--cpu"]), "--disable-api-nodes", "--base-directory", str(base)]
    comfy.options.enable_args_parsing()
    with pretending(make, free) as driver:
        kinds = _load_nodes(models)
        pack = kinds["DGPST_Loader"].__module__.removesuffix(".nodes.loaders")
        import_module(f"{pack}.dgpst.models.dino").CELLS = dino.CELLS
        prompt = every_node()
        outputs = _execute(prompt)
        finder = import_module(f"{pack}.nodes.host.networks").instant_engine(dino.DINOV2).finder
        return GraphRun(
            {key: [tensor.cpu().clone() for tensor in tensors_in(values)] for key, values in outputs.items()},
            {kind for kind in kinds if kind.startswith("DGPST_")},
            {prompt[key]["class_type"] for key in outputs},
            {(weight.device.type, weight.dtype) for weight in finder.dino.parameters()},
            {weight.device.type for weight in outputs["sd"][0][0].model.diffusion_model.parameters()},
            driver.card.products if driver else Counter(),
        )


def _load_nodes(models):
    import folder_paths

    import nodes

    for kind in models.iterdir():
        folder_paths.add_model_folder_path(kind.name, str(kind))
    stock = ("custom_sampler", "images", "video")
    extras = (Path(nodes.__file__).parent / f"comfy_extras/nodes_{name}.py" for name in stock)
    for path in (ROOT, ROOT / "tests/support/narrow_sizes.py", *extras):
        assert asyncio.run(nodes.load_custom_node(str(path))), path
    nodes.NODE_CLASS_MAPPINGS["Elsewhere"] = Elsewhere
    return nodes.NODE_CLASS_MAPPINGS


def _execute(prompt):
    """Each node's outputs. A node that fails costs only those after it, so that one run names every fault."""
    from execution import PromptExecutor

    server = SimpleNamespace(client_id=None, last_node_id=None, send_sync=lambda *_: None)
    executor, faults = PromptExecutor(server, cache_args={"ram": 0, "ram_inactive": 0}), []
    while True:
        executor.execute(prompt, "card", {}, list(prompt))
        if executor.success:
            break
        error = executor.status_messages[-1][1]
        faults.append(f"{error['node_id']}: {error['exception_message']}{''.join(error['traceback'][-8:])}")
        prompt = _without(prompt, error["node_id"])
    assert not faults, "\n".join(faults)
    return {key: asyncio.run(executor.caches.outputs.get(key)).outputs for key in prompt}


def _without(prompt, failed):
    """Each node comes after those that it takes from."""
    kept = {}
    for key, node in prompt.items():
        if key != failed and all(link[0] in kept for link in node["inputs"].values() if isinstance(link, list)):
            kept[key] = node
    return kept
