"""Torch Compile Model, with a back end that only counts, on a UNet cut to one level, which traces in seconds."""

import pytest
import torch

from support import seeded
from support.graph import differs, same
from support.renaming import renamed

GRAPHS = []
torch._dynamo.register_backend(lambda graph, *_, **__: GRAPHS.append(graph) or graph, name="counting")
pytestmark = pytest.mark.slow


@pytest.fixture
def small(sd):
    import comfy.model_patcher

    whole = sd.model.model.model_config
    depths = {"transformer_depth": [1], "transformer_depth_output": [0, 0], "transformer_depth_middle": -2}
    base = type(whole)(whole.unet_config | {"channel_mult": [1], "num_res_blocks": [1]} | depths).get_model({})
    for index, weight in enumerate(base.diffusion_model.parameters()):
        weight.copy_((seeded(*weight.shape, seed=index) - 0.5) * (4 * weight[0].numel() ** -0.5))
    # The style adapter would refuse what is left.
    base.model_config = whole
    yield comfy.model_patcher.ModelPatcher(base, *[torch.device("cpu")] * 2)
    torch._dynamo.reset()


def test_it_follows_every_change_of_patch_without_comfyuis_private_names(
    node, step, style, small, tanguy, pack, caplog
):
    compiled = node("TorchCompileModel", model=small, backend="counting")
    before, traced = step(compiled), len(GRAPHS)
    private = "COMPILE_KEY", "TORCH_COMPILE_KWARGS", "apply_torch_compile_factory"
    with renamed(pack, "comfy_api.torch_helpers.torch_compile", *private):
        for options in ({}, {"reference": tanguy}, {"strength": 0.5}):
            found = step(style(compiled, **options))
            assert same(found, step(style(small, **options))) and differs(found, before)
    assert len(GRAPHS) > traced > 0 and "DGPST" not in caplog.text
    assert same(step(node("TorchCompileModel", model=style(small), backend="counting")), step(style(small)))
    assert torch.equal(step(compiled), before)


@pytest.mark.parametrize(
    "lost", [("comfy_api.torch_helpers", "set_torch_compile_wrapper"), ("torch._dynamo", "lookup_backend"), None]
)
def test_a_changed_host_costs_only_the_compiling(node, step, style, small, pack, caplog, lost):
    """None stands for a host that records its settings elsewhere."""
    compiled, traced = node("TorchCompileModel", model=small, backend="counting"), len(GRAPHS)
    pack("host.compiled")._own_backend.cache_clear()
    if lost is None:
        del compiled.model_options["torch_compile_kwargs"]
    with renamed(pack, *lost or ["comfy"]):
        assert same(step(style(compiled)), step(style(small)))
    assert len(GRAPHS) == traced and "runs without Torch Compile" in caplog.text
