"""Gives each run on the pretend card a process of its own, since ComfyUI reads its flags and devices only once."""

import gc
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor

import torch

from dgpst.models import dino

from support.card import REAL

CELLS = 100
"""DINOv2 sees a tenth of its usual patches, on the CPU too: it would otherwise take most of the time."""
_SLOW_IMPORTS = [
    *("torch", "torchaudio", "torchsde", "torchvision", "kornia", "scipy.ndimage"),
    *("aiohttp.web", "alembic.command", "av", "pydantic_settings", "sqlalchemy.orm"),
    "transformers.models.dinov2.modeling_dinov2",
    "transformers.models.segformer.modeling_segformer",
    "diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion",
]
"""Any that is not installed is passed over."""


def apart(function, *arguments):
    """Its result, from a fork of a process that has imported the libraries and has seen no device.

    With REAL among the arguments, it is from a new process, since a fork cannot use a card.
    """
    context = multiprocessing.get_context("forkserver" if os.name == "posix" and REAL not in arguments else "spawn")
    context.set_forkserver_preload(_SLOW_IMPORTS)
    with ProcessPoolExecutor(1, context) as process:
        return pickle.loads(process.submit(_run, function, *arguments).result())


def _run(function, *arguments):
    if REAL not in arguments:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.backends.cudnn.allow_tf32 = False
    torch.set_num_threads(1)
    # Each collection would otherwise copy all the memory that the fork shares.
    gc.freeze()
    dino.CELLS = CELLS
    # multiprocessing would hand tensors over in shared memory, which ends with the process.
    return pickle.dumps(function(*arguments))
