"""Every node, the command and the instant engine on a real card, against the CPU in fp32: `scripts/test --gpu`."""

from functools import cache

import pytest
import torch

from dgpst import InstantEngine

from support import cie76, relative_error
from support.card import REAL
from support.card_bounds import AFTER_BF16_WARP, FP16, SAME, beyond, check_pictures, half_precision
from support.card_command import replay_pairs, run_commands
from support.card_graph import run_graph
from support.card_process import apart

pytestmark = [pytest.mark.slow, pytest.mark.skipif("not config.option.gpu", reason="needs --gpu and a real card")]


@pytest.fixture(scope="module")
def graph(comfyui, laid_out, narrow_standins):
    return cache(lambda make, *flags: apart(run_graph, laid_out, narrow_standins, flags, make))


@pytest.mark.parametrize("flag", ["--force-fp32", "--disable-metadata", "--lowvram", "--gpu-only"])
def test_every_node_gives_the_cpus_outputs(graph, flag):
    run, on_cpu = graph(REAL, flag), graph(None, "--force-fp32", "--use-pytorch-cross-attention")
    assert beyond(run, on_cpu, (lambda _: SAME) if flag == "--force-fp32" else half_precision) == {}
    assert {place for place, _ in run.dinov2} == {"cuda"}


@pytest.mark.parametrize(("precision", "bounds"), [("auto", (FP16, AFTER_BF16_WARP)), ("fp32", (SAME, SAME))])
def test_the_command_writes_the_cpus_pictures(laid_out, narrow_files, tmp_path, expected, precision, bounds):
    run = apart(run_commands, laid_out, narrow_files, tmp_path, REAL, f"--precision={precision}")
    check_pictures(run.pictures, expected, *bounds)


def test_a_replayed_pass_follows_new_pictures_and_strengths(laid_out, narrow_files):
    cases = [("reference", 1.0), ("far", 1.0), ("shoot/second", 1.0), ("reference", 0.5)]
    replayed, direct, _ = zip(*apart(replay_pairs, laid_out, narrow_files, cases, REAL), strict=True)
    torch.testing.assert_close(replayed, direct)
    assert all(relative_error(other, direct[0]) > 1e-3 for other in direct[1:])


@pytest.mark.parametrize("options", [{}, {"only": "hair"}, {"person": 2}], ids=["whole", "hair", "one of two"])
def test_the_instant_engine_gives_the_cpus_picture_each_time(device, astronaut, hopper, tanguy, options):
    two = torch.cat([astronaut[..., 100:360], hopper[..., :512, 100:420]], dim=3)
    on_cpu, first, second = (
        InstantEngine.load(precision=precision, device=where).transfer(two, tanguy, **options)
        for where, precision in (("cpu", "fp32"), (device, "auto"), (device, "auto"))
    )
    assert cie76(first, on_cpu).mean() < 0.1 and torch.equal(first, second)
