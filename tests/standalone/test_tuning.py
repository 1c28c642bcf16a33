"""Offloading, and what can be checked of CUDA graphs on a CPU."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dgpst import DiffusionEngine, Settings
from dgpst.standalone.offloading import leave_in_file, leave_off_card
from dgpst.standalone.replay import Replays

from support import seeded


class Tape(TorchDispatchMode):
    """Records as a CUDA graph does: the kernels and their memory, and none of the Python around them."""

    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert not any(name in str(func) for name in ("item", "scalar_dense", "is_nonzero", "lift_fresh")), func
        self.kernels.append((func, args, kwargs or {}, result := func(*args, **kwargs or {})))
        return result

    def replay(self):
        for func, args, kwargs, result in self.kernels:
            for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class TapedReplays(Replays):
    recordings = 0

    def _record(self, work):
        self.recordings += 1
        with Tape() as tape:
            return tape.replay, work()


@pytest.mark.slow
def test_a_replayed_pass_follows_new_pictures_and_strengths(tiny_engine, astronaut, hopper, tanguy):
    replays = TapedReplays()
    replayed = DiffusionEngine(replace(tiny_engine.networks, call=replays))
    for reference, strength, recordings in ((hopper, 1.0, 2), (tanguy, 1.0, 2), (hopper, 0.5, 3)):
        settings = Settings(size=64, inversion_steps=3, sampling_steps=4, style_strength=strength)
        found = replayed.generate(astronaut, reference, settings)
        torch.testing.assert_close(found, tiny_engine.generate(astronaut, reference, settings))
        assert replays.recordings == recordings


def test_an_encoder_left_in_its_file_holds_nothing_and_gives_the_same(tiny):
    from transformers import CLIPVisionModel

    encoder, pixels = CLIPVisionModel.from_pretrained(tiny / "encoder", dtype=torch.bfloat16), seeded(1, 3, 28, 28)
    expected = encoder(pixels).last_hidden_state
    leave_in_file(encoder, tiny / "encoder/model.safetensors", "")
    for _ in range(2):
        assert torch.equal(encoder(pixels).last_hidden_state, expected)
        assert all(weight.is_meta for weight in encoder.parameters())


def test_an_encoder_left_off_the_card_computes_there_from_pinned_memory(tiny, monkeypatch):
    from transformers import CLIPVisionModel

    encoder, pinned = CLIPVisionModel.from_pretrained(tiny / "encoder"), []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor) or tensor.clone())
    expected = encoder(seeded(1, 3, 28, 28)).last_hidden_state
    leave_off_card(encoder, torch.device("cpu"))
    assert torch.equal(encoder(seeded(1, 3, 28, 28)).last_hidden_state, expected)
    assert all(weight.is_meta for weight in encoder.parameters()) and len(pinned) == len(encoder.state_dict())
