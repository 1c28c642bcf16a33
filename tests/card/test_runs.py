"""Every node and the command on the pretend card, against the CPU in fp32."""

from functools import cache

import pytest
import torch

from dgpst.models.devices import compute_dtype

from support import relative_error
from support.card import GTX_1660, OLD_MAC, RTX_3060
from support.card_bounds import (
    AFTER_BF16_WARP,
    BF16,
    BY_DINOV2,
    FP16,
    OTHER_STROKES,
    SAME,
    beyond,
    check_pictures,
    half_precision,
)
from support.card_command import replay_pairs, run_commands
from support.card_graph import run_graph
from support.card_process import apart

pytestmark = pytest.mark.slow

BARELY_FREE = 1224 << 20
"""5 MB more than ComfyUI keeps for computing, so that it loads networks in part and evicts one for the next."""
FLAGS = {"default": (), "--lowvram": (RTX_3060, BARELY_FREE), "--novram": (), "--gpu-only": (), "--force-fp32": ()}


@pytest.fixture(scope="module")
def graph(comfyui, laid_out, narrow_standins):
    @cache
    def run(flag):
        if flag == "cpu":
            # With the attention that ComfyUI chooses for this card.
            return apart(run_graph, laid_out, narrow_standins, ["--force-fp32", "--use-pytorch-cross-attention"], None)
        return apart(run_graph, laid_out, narrow_standins, [] if flag == "default" else [flag], *FLAGS[flag])

    return run


class TestNodes:
    def test_the_graph_has_every_node_of_the_pack(self, graph):
        run = graph("default")
        assert run.offered and run.offered - run.executed == set(), "add these to tests/support/card_graph.py"

    def test_the_close_up_crops_so_that_its_way_back_runs_too(self, graph):
        tensors = graph("cpu").tensors
        assert tensors["close-up"][0].numel() < tensors["frame"][0].numel() == tensors["finish"][0].numel()

    def test_under_force_fp32_nothing_is_halved_and_all_is_as_on_the_cpu(self, graph):
        run = graph("--force-fp32")
        assert beyond(run, graph("cpu"), lambda _: SAME) == {}
        assert run.products.keys() == {torch.float32} and run.unet == {"cuda"}
        assert run.dinov2 == {("cuda", torch.float32)} and graph("cpu").dinov2 == {("cpu", torch.float32)}

    def test_by_default_only_half_precision_sets_it_apart_from_the_cpu(self, graph):
        """ComfyUI runs the VAE in bf16 on this card."""
        run = graph("default")
        assert beyond(run, graph("cpu"), half_precision) == {}
        assert run.dinov2 == {("cuda", torch.float16)} and run.unet == {"cuda"}

    @pytest.mark.parametrize(("flag", "unet"), [("--lowvram", "cpu"), ("--gpu-only", "cuda")])
    def test_where_weights_and_pictures_wait_changes_nothing(self, graph, flag, unet):
        run = graph(flag)
        assert beyond(run, graph("default"), lambda _: SAME) == {}
        assert run.dinov2 == {("cuda", torch.float16)} and unet in run.unet

    def test_under_novram_dinov2_runs_on_the_cpu_in_its_type(self, graph):
        run = graph("--novram")
        bounds = dict.fromkeys(BY_DINOV2, BF16) | {"marks": OTHER_STROKES}
        assert beyond(run, graph("default"), lambda key: bounds.get(key, SAME)) == {}
        assert run.dinov2 == {("cpu", compute_dtype(torch.device("cpu")))}
        assert run.unet == {"cpu"} and run.products[torch.float16]


class TestCommand:
    @pytest.mark.parametrize(
        ("make", "dtype", "graphs", "instant", "diffusion"),
        [
            (RTX_3060, torch.float16, 2, FP16, AFTER_BF16_WARP),
            (OLD_MAC, torch.float16, 0, FP16, FP16),
            (GTX_1660, torch.float32, 2, SAME, SAME),
        ],
        ids=["RTX 3060", "Mac", "GTX 1660"],
    )
    def test_it_writes_the_cpus_pictures(
        self, laid_out, narrow_files, tmp_path, expected, make, dtype, graphs, instant, diffusion
    ):
        run = apart(run_commands, laid_out, narrow_files, tmp_path, make)
        check_pictures(run.pictures, expected, instant, diffusion)
        assert {name: products.most_common(1)[0][0] for name, products in run.products.items()} == {
            **dict.fromkeys(("instant", "diffusion", "regions"), dtype),
            "parser": torch.float32,
        }
        assert run.graphs == graphs

    def test_a_replayed_pass_follows_new_pictures_and_strengths(self, laid_out, narrow_files):
        """The first pair inverts two latents at once, and later ones only the warped reference's."""
        cases = [("reference", 1.0), ("far", 1.0), ("shoot/second", 1.0), ("reference", 0.5)]
        replayed, direct, graphs = zip(*apart(replay_pairs, laid_out, narrow_files, cases), strict=True)
        torch.testing.assert_close(replayed, direct)
        assert graphs == (2, 3, 3, 4) and all(relative_error(other, direct[0]) > 1e-3 for other in direct[1:])
