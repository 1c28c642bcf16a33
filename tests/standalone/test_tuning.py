"""What spares memory. CUDA graphs are tried on the pretend card, in tests/card."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from dgpst import DiffusionEngine, Settings
from dgpst.models import devices
from dgpst.standalone.lean_vae import make_lean
from dgpst.standalone.offloading import leave_in_file, leave_off_card

from support import psnr, seeded


def test_an_encoder_left_in_its_file_holds_nothing_and_gives_the_same(tiny):
    from transformers import CLIPVisionModel

    encoder, pixels = CLIPVisionModel.from_pretrained(tiny / "encoder", dtype=torch.bfloat16), seeded(1, 3, 28, 28)
    expected = encoder(pixels).last_hidden_state
    leave_in_file(encoder, tiny / "encoder/model.safetensors", "", torch.bfloat16)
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


@pytest.mark.parametrize("size", [(8, 8), (200, 24)])
def test_the_lean_vae_gives_what_diffusers_does(size):
    from diffusers import AutoencoderKL

    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 3, "up_block_types": ["UpDecoderBlock2D"] * 3}
    vae, pictures = AutoencoderKL(**blocks, block_out_channels=[8, 16, 16], norm_num_groups=2), seeded(2, 3, *size)
    for norm in (layer for layer in vae.modules() if isinstance(layer, torch.nn.GroupNorm)):
        norm.weight.uniform_(0.5, 2), norm.bias.normal_()
    latent = vae.encode(pictures).latent_dist.mode()
    expected = vae.decode(latent).sample
    make_lean(vae)
    torch.testing.assert_close(vae.encode(pictures).latent_dist.mode(), latent)
    torch.testing.assert_close(vae.decode(latent).sample, expected)


@pytest.mark.parametrize("saved", [torch.float32, torch.float8_e4m3fn])
def test_a_cpu_without_bf16_holds_half_the_weights_and_computes_in_fp32(
    narrow_files, astronaut, hopper, tmp_path, monkeypatch, saved
):
    """The stand-ins' own values are exact in fp16, so they are scaled."""
    monkeypatch.setattr(devices, "_cpu_has_bf16", lambda: False)
    tensors = {name: (one.float() * 0.999).to(saved) for name, one in load_file(narrow_files[0]).items()}
    save_file(tensors, file := tmp_path / "sd.safetensors")
    engines = [DiffusionEngine.load(file, *narrow_files[1:], precision, "cpu") for precision in ("auto", "fp32")]
    half, whole = (
        sum(layer.weight.nbytes for layer in one.networks.unet.modules() if hasattr(layer, "weight")) for one in engines
    )
    assert half < 0.51 * whole and all(one.is_meta for one in engines[0].networks.text_encoder.parameters())
    settings = Settings(size=64, inversion_steps=2, sampling_steps=3)
    assert psnr(*(one.generate(astronaut, hopper, settings) for one in engines)) > 50
