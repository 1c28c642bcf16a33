"""A name that ComfyUI changes costs only the feature that needs it, with a message."""

import ast
import asyncio
import sys
from contextlib import ExitStack

import pytest
import torch

from dgpst.imaging.images import resize
from dgpst.models.devices import has_bf16
from dgpst.regions.labels import from_labels

from support import bhwc, relative_error, seeded
from support.graph import controlled, sample
from support.locations import ROOT
from support.renaming import renamed

PIXELS = {"finish", "regions", "instant"}
COSTS = {
    "comfy.cli_args.args": "does not compute in bf16",
    "comfy.controlnet.load_controlnet_state_dict": {"loader"},
    "comfy.ldm.modules.attention.optimized_attention": {"style", "warp", "noise mask"},
    "comfy.model_management.get_torch_device": {"loader", "instant"},
    "comfy.model_management.intermediate_device": {*PIXELS, "warp", "inversion"},
    "comfy.model_management.intermediate_dtype": {*PIXELS, "warp", "inversion"},
    "comfy.model_management.load_models_gpu": {"instant", "style", "warp"},
    "comfy.model_management.should_use_fp16": "does not follow ComfyUI's choice of precision",
    "comfy.model_management.unet_offload_device": {"loader"},
    "comfy.model_patcher.ModelPatcher": {"loader"},
    "comfy.model_patcher.set_model_options_patch_replace": {"style", "warp", "noise mask"},
    "comfy.ops.manual_cast": {"loader"},
    "comfy.patcher_extension.CallbacksMP": "does not free the bf16 weights",
    "comfy.patcher_extension.WrappersMP": {"style", "speed", "warp", "inversion"},
    "comfy.sampler_helpers.prepare_mask": {"noise mask"},
    "comfy.samplers.KSAMPLER": {"inversion", "speed", "warp"},
    "comfy.samplers.sample": {"inversion", "warp"},
    "comfy.utils.ProgressBar": "show no progress",
    "comfy.utils.common_upscale": {"hint"},
    "latent_preview.prepare_callback": "shows no previews",
    "nodes.NODE_CLASS_MAPPINGS": {"hint"},
}
"""For each name, the features that stop; or the warning, where all go on."""
TRIED_APART = {"comfy_api.torch_helpers.set_torch_compile_wrapper", "server.PromptServer"}
"""In test_compile.py, and on loading."""


def host_imports(file):
    """Each name that a file takes from ComfyUI, and whether it does so as it loads."""
    tree = ast.parse(file.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if name.startswith(("comfy", "nodes", "latent_preview", "folder_paths", "server")):
                    yield name, node in tree.body


def test_only_the_host_folder_knows_comfyuis_insides_and_each_name_is_tried_here():
    for file in (ROOT / "nodes").glob("*.py"):
        assert all(name.startswith("comfy_api.latest.") for name, _ in host_imports(file)), file
    used = {found for file in (ROOT / "nodes/host").glob("*.py") for found in host_imports(file)}
    assert used == {("folder_paths", True), *((name, False) for name in COSTS.keys() | TRIED_APART)}


def test_every_node_loads_without_any_of_the_names(node, pack, monkeypatch):
    import nodes

    ours = pack("host").__name__.removesuffix(".nodes.host")
    before = {name: kind for name, kind in nodes.NODE_CLASS_MAPPINGS.items() if name.startswith("DGPST_")}
    monkeypatch.setattr(nodes, "NODE_CLASS_MAPPINGS", {})
    with ExitStack() as stack:
        for name in COSTS.keys() | TRIED_APART:
            stack.enter_context(renamed(pack, *name.rsplit(".", 1)))
        for name in [name for name in sys.modules if name.startswith(ours)]:
            monkeypatch.delitem(sys.modules, name)
        assert asyncio.run(nodes.load_custom_node(str(ROOT)))
    assert nodes.NODE_CLASS_MAPPINGS.keys() == before.keys()
    assert all(kind is not before[name] for name, kind in nodes.NODE_CLASS_MAPPINGS.items())


@pytest.fixture(scope="module")
def features(node, sd, step, style, styled, plain, astronaut):
    """Each gives a tensor."""
    small, hair = bhwc(resize(astronaut, (32, 32))), from_labels(torch.full((1, 1, 8, 8), 13))
    inverse = {"model": sd.model, "conditioning": sd.text, "inversion_steps": 2, "sampling_steps": 2}
    masked, sigmas, _ = node("DGPST_DDIMInverse", latent=plain.clean[0] | {"noise_mask": seeded(1, 8, 8)}, **inverse)
    warp = {"vae": sd.vae, "clip_vision": sd.clip_vision, "adapters": sd.adapters, "conditioning": sd.text}
    guarded = node("DGPST_Speed", model=sd.model, vae=sd.vae, precision="as_loaded")[0]
    return {
        "instant": lambda: node("DGPST_InstantTransfer", content=small, reference=small.flip(3)),
        "finish": lambda: node("DGPST_Finish", original=small, styled=small.flip(3)),
        "regions": lambda: node("DGPST_PortraitRegions", image=small, regions=hair, hair=True)[0],
        "loader": lambda: node("DGPST_Loader", weights="narrow")[1].control_model.input_blocks[0][0].weight,
        "speed": lambda: step(node("DGPST_Speed", model=sd.model, vae=sd.vae, preset="fast")[0]),
        "warp": lambda: node("DGPST_SemanticWarp", content=small, reference=small, model=sd.model.clone(), **warp)[0],
        "inversion": lambda: node("DGPST_DDIMInverse", latent=plain.clean[0], **inverse)[0]["samples"],
        "hint": lambda: step(guarded, controlled(node, sd, astronaut)[0]),
        "style": lambda: step(style()),
        "noise mask": lambda: sample(node, styled, sd.text, masked, sigmas)["samples"],
    }


@pytest.fixture(scope="module")
def expected(features):
    return {name: run() for name, run in features.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", COSTS)
def test_a_lost_name_costs_only_what_needs_it(name, features, expected, pack, caplog, monkeypatch):
    lost, (module, _, attribute) = set(), name.rpartition(".")
    monkeypatch.setattr(pack("host.pace"), "has_bf16", lambda _: name.endswith("args") or has_bf16(_))
    with renamed(pack, module, attribute):
        for feature, run in features.items():
            try:
                found = run()
            except pack("host.drift").HostChangedError as error:
                assert attribute in str(error) and "Update DGPST" in str(error)
                lost.add(feature)
            else:
                # Without bf16, only its rounding goes.
                assert torch.equal(found, expected[feature]) or (
                    (feature, attribute) == ("speed", "args") and relative_error(found, expected[feature]) < 0.05
                )
    if isinstance(COSTS[name], str):
        assert not lost and COSTS[name] in caplog.text
    else:
        assert lost == COSTS[name]


def test_a_missing_requirement_gets_the_line_that_installs_it(pack):
    words = r"needs pywt; run `.* pip install -r .*requirements\.txt"
    with pytest.raises(ValueError, match=words), pack("host.drift").required():
        raise ModuleNotFoundError(name="pywt")


def test_a_lost_method_is_named_too_and_other_faults_stay_as_they_are(node, sd, style, pack, monkeypatch):
    monkeypatch.delattr(type(sd.model), "get_attachment")
    with pytest.raises(pack("host.drift").HostChangedError, match=r"get_attachment.*Update DGPST"):
        style()
    with pytest.raises(AttributeError, match="NoneType"):
        style(clip_vision=None)
