"""Offloading. CUDA graphs are tried on the pretend card, in tests/card."""

import torch

from dgpst.standalone.offloading import leave_in_file, leave_off_card

from support import seeded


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
