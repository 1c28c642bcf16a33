"""Our DINOv2, against transformers'."""

import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from dgpst import InputError, InstantEngine
from dgpst.models.dino import FEATURE_LAYERS
from dgpst.models.vit import VisionTransformer

from support import relative_error, seeded


@pytest.mark.parametrize("size", [(70, 70), (42, 126)])
def test_the_real_weights_give_the_same_tokens(engine, size):
    ours, pixels = VisionTransformer(engine.finder.dino.network.folder), seeded(2, 3, *size)
    theirs = Dinov2Model.from_pretrained(ours.folder)
    hidden = theirs(pixels, output_hidden_states=True).hidden_states
    expected = torch.cat([theirs.layernorm(hidden[layer][:, 1:]) for layer in FEATURE_LAYERS], dim=-1)
    assert relative_error(ours(pixels, FEATURE_LAYERS).mT[..., None], expected.mT[..., None]) < 1e-4


def test_a_saved_copy_is_read_and_one_of_another_width_or_cut_short_is_named(tmp_path):
    config = Dinov2Config(hidden_size=64, num_hidden_layers=1, num_attention_heads=1, image_size=28, patch_size=14)
    Dinov2Model(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="64-wide"):
        InstantEngine.load(tmp_path)
    (file := tmp_path / "model.safetensors").write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        InstantEngine.load(tmp_path)
