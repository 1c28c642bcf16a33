"""The types that the command and the nodes choose for each make of card."""

import pytest
import torch
from torch import bfloat16, float16, float32

from dgpst.models.devices import best_device, compute_dtype, wide_range_dtype

from support.card import GTX_1660, OLD_MAC, RTX_3060, RX_6800, Make
from support.card_driver import plugged_in

CARDS = {
    Make("NVIDIA GeForce GTX 970", (5, 2)): (float32, float32),
    Make("Tesla P100-PCIE-16GB", (6, 0)): (float16, float32),
    Make("NVIDIA GeForce GTX 1080 Ti", (6, 1)): (float32, float32),
    GTX_1660: (float32, float32),
    Make("NVIDIA GeForce MX450", (7, 5)): (float32, float32),
    Make("Quadro T1000", (7, 5)): (float32, float32),
    Make("Tesla T4", (7, 5)): (float16, float32),
    Make("NVIDIA GeForce RTX 2060", (7, 5)): (float16, float32),
    RTX_3060: (float16, bfloat16),
    Make("AMD Radeon VII", (9, 0), "gfx906:sramecc+:xnack-"): (float16, float32),
    Make("AMD Instinct MI210", (9, 0), "gfx90a:sramecc+:xnack-"): (float16, bfloat16),
    RX_6800: (float16, float32),
    Make("AMD Radeon RX 7900 XTX", (11, 0), "gfx1100"): (float16, bfloat16),
    OLD_MAC: (float16, float32),
}


@pytest.mark.parametrize("make", CARDS, ids=lambda make: make.name)
def test_the_command_takes_a_half_type_only_where_it_is_sound_and_fast(make):
    with plugged_in(make):
        device = best_device()
        assert device.type == make.type and (compute_dtype(device), wide_range_dtype(device)) == CARDS[make]
        assert compute_dtype(device, "fp32") == wide_range_dtype(device, "fp32") == float32


@pytest.mark.parametrize(("make", "dtype"), [(RTX_3060, float16), (GTX_1660, float32)], ids=["RTX 3060", "GTX 1660"])
def test_the_nodes_take_comfyuis_word_on_the_card(pack, monkeypatch, make, dtype):
    from comfy import model_management

    monkeypatch.setattr(model_management, "cpu_state", model_management.CPUState.GPU)
    networks = pack("host.networks")
    monkeypatch.setattr(networks, "compute_dtype", None)
    with plugged_in(make):
        assert networks._placement() == (torch.device("cuda:0"), dtype)
