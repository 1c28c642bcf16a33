"""Fixtures: the real ComfyUI, the oracle and its stand-in weights, and the real DINOv2."""

import asyncio
import gc
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

TESTS = Path(__file__).parent
ROOT = TESTS.parent
sys.path.append(str(TESTS))

from support import example  # noqa: E402
from support.locations import FULL_ORACLE, ORACLE  # noqa: E402

COMFYUI = import_module("comfyui").COMFYUI
# ComfyUI goes first and this checkout last, because both have a top-level `nodes`.
sys.path[:] = [*([str(COMFYUI)] if COMFYUI else []), *(p for p in sys.path if Path(p).resolve() != ROOT), str(ROOT)]

from support.graph import pack, sd, step, style, styled  # noqa: E402, F401
from support.tiny import tiny, tiny_engine  # noqa: E402, F401

NO_COMFYUI = "NO COMFYUI FOUND, so the nodes and workflows are NOT TESTED: set COMFYUI_PATH"


def pytest_report_header():
    return f"ComfyUI: {COMFYUI}" if COMFYUI else NO_COMFYUI


def pytest_terminal_summary(terminalreporter):
    if not COMFYUI:
        terminalreporter.write_line(NO_COMFYUI, red=True, bold=True)


@pytest.fixture(autouse=True)
def _inference_mode():
    with torch.inference_mode():
        yield


@pytest.fixture(autouse=True, scope="module")
def _free_models():
    """Each host's full-size networks take several gigabytes; hold one set at a time."""
    yield
    if memory := sys.modules.get("comfy.model_management"):
        memory.unload_all_models()
    gc.collect()


@pytest.fixture(scope="session")
def comfyui():
    if not COMFYUI:
        pytest.skip(NO_COMFYUI)
    return COMFYUI


@pytest.fixture(scope="session")
def standins():
    """Full-size weights with seeded values, laid out like ComfyUI's models folder. 4.8 GB, written once."""
    folder = Path(os.environ.get("DGPST_STANDINS", Path.home() / ".cache/dgpst/standins"))
    subprocess.run([sys.executable, ORACLE / "standin_weights.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def oracle():
    """The authors' tensors by name. Asking for one of the large ones skips the test if they are absent."""

    class Tensors(dict):
        def __missing__(self, name):
            assert not large.exists(), f"the oracle has no {name}"
            pytest.skip(f"{name} is in the full oracle: set DGPST_ORACLE")

    large = FULL_ORACLE / "case/large.safetensors"
    tensors = Tensors(load_file(ORACLE / "case/small.safetensors") | (load_file(large) if large.exists() else {}))
    from dgpst import read_picture

    return Tensors(tensors | {n: read_picture(ORACLE / f"case/{n}.png").pixels for n in ("content", "reference")})


@pytest.fixture(scope="session")
def sd_config(tmp_path_factory):
    sources = [FULL_ORACLE / "sd15-config/tokenizer", *([COMFYUI / "comfy/sd1_tokenizer"] if COMFYUI else [])]
    tokenizer = next((path for path in sources if path.is_dir()), None)
    if tokenizer is None:
        pytest.skip("CLIP's tokenizer comes from ComfyUI or the full oracle: set COMFYUI_PATH or DGPST_ORACLE")
    folder = shutil.copytree(ORACLE / "sd15-config", tmp_path_factory.mktemp("sd") / "config")
    (folder / "tokenizer").symlink_to(tokenizer)
    return folder


@pytest.fixture(scope="session")
def node(comfyui, standins, tmp_path_factory):
    """Runs any node of the real ComfyUI, with the pack loaded: `node("VAEEncode", vae=..., pixels=...)`."""
    from comfy.cli_args import args

    args.cpu = args.disable_api_nodes = True
    args.base_directory = str(tmp_path_factory.mktemp("comfy"))
    import folder_paths

    import nodes

    for kind in ("checkpoints", "clip_vision", "dgpst"):
        folder_paths.add_model_folder_path(kind, str(standins / kind))
    extras = ("custom_sampler", "freelunch", "model_advanced", "model_downscale", "torch_compile")
    for path in (ROOT, *(comfyui / f"comfy_extras/nodes_{name}.py" for name in extras)):
        assert asyncio.run(nodes.load_custom_node(str(path)))

    def run(name, **inputs):
        kind = nodes.NODE_CLASS_MAPPINGS[name]
        with torch.inference_mode():
            result = (
                kind.execute(**inputs).args
                if hasattr(kind, "define_schema")
                else getattr(kind(), kind.FUNCTION)(**inputs)
            )
        return result[0] if len(result) == 1 else result

    return run


@pytest.fixture(scope="session")
def engine():
    from dgpst import InstantEngine

    return InstantEngine.load(device="cpu")


@pytest.fixture(scope="session")
def astronaut():
    return example("astronaut.png")


@pytest.fixture(scope="session")
def hopper():
    return example("grace_hopper.jpg")


@pytest.fixture(scope="session")
def tanguy():
    return example("pere_tanguy.webp")
