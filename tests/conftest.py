"""Fixtures: the real ComfyUI, the oracle, the stand-in weights, and the real DINOv2."""

import asyncio
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from filelock import FileLock

sys.path.append(str(Path(__file__).parent))

from dgpst.memo import Memo
from dgpst.models.devices import best_device

from support import example, narrow, remembering  # noqa: F401
from support.card_files import expected, laid_out  # noqa: F401
from support.graph import method, pack, plain, sd, step, style, styled  # noqa: F401
from support.locations import FULL_ORACLE, ORACLE, ROOT
from support.oracle import Oracle
from support.tiny import tiny, tiny_engine  # noqa: F401

COMFYUI = import_module("comfyui").COMFYUI
# ComfyUI goes first and this checkout last, because both have a top-level `nodes`.
sys.path[:] = [*([str(COMFYUI)] if COMFYUI else []), *(p for p in sys.path if Path(p).resolve() != ROOT), str(ROOT)]

NO_COMFYUI = "NO COMFYUI FOUND, so the nodes and workflows are NOT TESTED: set COMFYUI_PATH"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the oracle and tests/card/test_real.py on a GPU")


def pytest_configure(config):
    """Processes that share the cores must not each start a thread for every core."""
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        torch.set_num_threads(max(1, torch.get_num_threads() // int(workers)))
        os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    if config.option.gpu:
        # By default cuDNN keeps only 10 bits of fp32, and the oracle's stages are held to more.
        torch.backends.cudnn.allow_tf32 = False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests stay in one process, and so do all that use the server. The longest go first."""
    if config.option.gpu:
        items[:] = [item for item in items if item.path.name in ("test_oracle.py", "test_real.py")]
    for item in items:
        group = "server" if "editor" in item.fixturenames else item.path.relative_to(ROOT).as_posix()
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: ("editor" not in item.fixturenames, item.path.name != "test_oracle.py"))


def pytest_report_header():
    return f"ComfyUI: {COMFYUI}" if COMFYUI else NO_COMFYUI


def pytest_terminal_summary(terminalreporter):
    if not COMFYUI:
        terminalreporter.write_line(NO_COMFYUI, red=True, bold=True)


@pytest.fixture(autouse=True)
def _inference_mode():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="session")
def comfyui():
    if not COMFYUI:
        pytest.skip(NO_COMFYUI)
    return COMFYUI


@pytest.fixture(scope="session")
def device(pytestconfig):
    return best_device() if pytestconfig.option.gpu else torch.device("cpu")


@pytest.fixture(scope="session")
def standins():
    """Full-size weights with seeded values, laid out like ComfyUI's models folder. 4.8 GB, written once."""
    folder = Path(os.environ.get("DGPST_STANDINS", Path.home() / ".cache/dgpst/standins"))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        subprocess.run([sys.executable, ORACLE / "standin_weights.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def narrow_standins(tmp_path_factory):
    return narrow.write_models(tmp_path_factory.mktemp("narrow"))


@pytest.fixture(scope="session")
def narrow_files(narrow_standins, sd_config, tmp_path_factory):
    """As `DiffusionEngine.load` takes them."""
    files = (narrow_standins / name for name in (narrow.CHECKPOINT, Path(narrow.CLIP_VISION).parent, narrow.WEIGHTS))
    return *files, narrow.write_config(sd_config, tmp_path_factory.mktemp("sd") / "config")


@pytest.fixture(scope="session")
def narrow_engine(narrow_files):
    from dgpst import DiffusionEngine

    return DiffusionEngine.load(*narrow_files, precision="fp32", device="cpu")


@pytest.fixture(scope="session")
def oracle():
    return Oracle()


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
def node(comfyui, device, narrow_standins, tmp_path_factory):
    """Runs any node of the real ComfyUI, with the pack loaded: `node("VAEEncode", vae=..., pixels=...)`."""
    from comfy.cli_args import args

    args.cpu, args.disable_api_nodes = device.type == "cpu", True
    args.force_fp32 = args.fp32_unet = args.fp32_vae = args.fp32_text_enc = not args.cpu
    args.base_directory = str(tmp_path_factory.mktemp("comfy"))
    import folder_paths

    import nodes

    for kind in ("checkpoints", "clip_vision", "dgpst"):
        folder_paths.add_model_folder_path(kind, str(narrow_standins / kind))
    extras = ("custom_sampler", "freelunch", "model_advanced", "model_downscale", "torch_compile")
    for path in (
        ROOT,
        ROOT / "tests/support/narrow_sizes.py",
        *(comfyui / f"comfy_extras/nodes_{name}.py" for name in extras),
    ):
        assert asyncio.run(nodes.load_custom_node(str(path)))

    def run(name, /, **inputs):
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

    engine = InstantEngine.load(device="cpu")
    # The tests come back to the same few pictures.
    engine._portraits = Memo(32)
    return engine


@pytest.fixture(scope="session")
def astronaut():
    return example("astronaut.png")


@pytest.fixture(scope="session")
def hopper():
    return example("grace_hopper.jpg")


@pytest.fixture(scope="session")
def tanguy():
    return example("pere_tanguy.webp")
