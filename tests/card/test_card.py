"""The pretend card refuses what CUDA would, or the runs on it would show nothing."""

import pytest
import torch
import torch.nn.functional as F

from support import seeded
from support.card import OLD_MAC, CardError
from support.card_driver import plugged_in


def assigned(target, index, values):
    target[index] = values
    return target


REFUSED = {
    "sum": lambda card, cpu: card + cpu,
    "sum in place": lambda card, cpu: cpu.sum().add_(card.sum()),
    "product": lambda card, cpu: cpu @ card,
    "join": lambda card, cpu: torch.cat([card, cpu]),
    "keyword": lambda card, cpu: torch.lerp(card, end=cpu, weight=0.5),
    "view": lambda card, cpu: card.T[:1].expand(4, 4) * cpu,
    "result": lambda card, cpu: card.softmax(1).half().float() * cpu,
    "new tensor": lambda card, cpu: card.new_ones(4) * torch.ones(4),
    "layer": lambda card, cpu: torch.nn.Linear(4, 4)(card),
    "moved layer": lambda card, cpu: torch.nn.Linear(4, 4).to("cuda")(cpu),
    "index": lambda card, cpu: cpu[card > 0.5],
    "scatter": lambda card, cpu: assigned(card, [0, 1], cpu[:2]),
    "comparison": lambda card, cpu: torch.equal(card, cpu),
    "numpy": lambda card, cpu: card.numpy(),
    "mixed norm": lambda card, cpu: F.layer_norm(card.half(), (4,), card[0]),
}
ALLOWED = {
    "lone number": lambda card, cpu: card * cpu.sum(),
    "index": lambda card, cpu: card[cpu > 0.5],
    "copy": lambda card, cpu: card.clone().copy_(cpu),
    "slice": lambda card, cpu: assigned(card.clone(), slice(2), cpu[:2]),
    "moved": lambda card, cpu: cpu.to(card) + card,
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses_a_mix_up(name):
    with plugged_in(), pytest.raises(CardError):
        REFUSED[name](seeded(4, 4).to("cuda"), seeded(4, 4))


@pytest.mark.parametrize("name", ALLOWED)
def test_it_allows_what_cuda_does(name):
    expected = ALLOWED[name](seeded(4, 4), seeded(4, 4, seed=1))
    with plugged_in():
        found = ALLOWED[name](seeded(4, 4).cuda(), seeded(4, 4, seed=1))
        assert found.is_cuda and found.device == torch.device("cuda:0") and torch.equal(found.cpu(), expected)


def test_it_has_the_limits_of_cudas_and_an_old_macs_kernels():
    with plugged_in():
        F.interpolate(torch.zeros(1, 1, 47, 47, device="cuda"), (1, 1), mode="bicubic", antialias=True)
        with pytest.raises(CardError, match="shared memory"):
            F.interpolate(torch.zeros(1, 1, 48, 48, device="cuda"), (1, 1), mode="bicubic", antialias=True)
    with plugged_in(OLD_MAC):
        with pytest.raises(CardError, match="MPS"):
            F.interpolate(torch.zeros(1, 1, 4, 4, device="mps"), (2, 2), mode="bilinear", antialias=True)
        with pytest.raises(CardError, match="float64"):
            torch.zeros(1, device="mps").double()


@pytest.mark.parametrize("waits", [float, torch.Tensor.cpu, lambda x: x.new_tensor([1.0])])
def test_a_graph_replays_kernels_but_no_python_and_cannot_wait_for_the_card(waits):
    with plugged_in():
        x, factor, graph = torch.ones(1, device="cuda"), torch.tensor(2.0), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x * float(factor)
        x.fill_(3), factor.fill_(5), graph.replay()
        assert y.item() == 6
        with pytest.raises(CardError, match="capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            waits(x)


def test_it_leaves_pytorch_as_it_was():
    before = dict(vars(torch.cuda)), dict(vars(torch.version)), torch.autocast.__init__
    with plugged_in():
        assert torch.cuda.is_available()
    assert before == (vars(torch.cuda), vars(torch.version), torch.autocast.__init__)
