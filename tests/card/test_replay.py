"""CUDA graphs: how they share and give back memory, and what happens when one cannot be recorded."""

from collections import Counter

import pytest
import torch

from dgpst.standalone.replay import MOST_RECORDINGS, Replays

from support import seeded
from support.card_driver import plugged_in


@pytest.fixture
def driver():
    with plugged_in() as driver:
        yield driver


@pytest.fixture
def replays(driver):
    return Replays(torch.device("cuda:0"))


def scaled(x, options):
    return x * options["factor"] + options["shift"]


def test_new_tensors_are_replayed_and_new_plain_values_are_recorded(driver, replays):
    results = []
    for seed, factor in enumerate((2, 2, 3, 2)):
        arguments = seeded(4, seed=seed).cuda(), {"factor": factor, "shift": seeded(1, seed=seed).cuda()}
        results.append((replays(scaled, *arguments), scaled(*arguments)))
    assert all(torch.equal(*pair) for pair in results) and len(driver.captures) == 2


def test_any_number_of_shapes_takes_one_stream_and_one_pool_of_a_few_graphs(driver, replays):
    for length in range(1, 4 * MOST_RECORDINGS):
        x = seeded(length).cuda()
        assert torch.equal(replays(torch.neg, x), -x)
        assert len(driver.graphs) <= MOST_RECORDINGS and len({graph.pool() for graph in driver.graphs}) == 1
    streams, pools = map(Counter, zip(*driver.captures, strict=True))
    assert len(streams) == 1 and driver.current not in streams and max(pools.values()) == MOST_RECORDINGS


def waiting(x):
    return x * float(x.sum())


def out_of_memory(x):
    if torch.cuda.is_current_stream_capturing():
        raise torch.OutOfMemoryError("CUDA out of memory")
    return x + 1


@pytest.mark.parametrize("function", [waiting, out_of_memory])
def test_after_a_failed_capture_all_calls_are_direct_and_the_graphs_are_gone(driver, replays, caplog, function):
    stream, x = driver.current, seeded(4).cuda()
    for call in (torch.neg, function, function, torch.neg):
        assert torch.equal(replays(call, x), call(x)) and driver.current is stream
    assert len(driver.captures) == 2 and not driver.graphs
    assert caplog.text.count("A CUDA graph could not be recorded") == 1


def test_a_fault_of_the_function_itself_is_raised(replays):
    with pytest.raises(RuntimeError, match="size of tensor"):
        replays(torch.add, seeded(4).cuda(), seeded(3).cuda())
