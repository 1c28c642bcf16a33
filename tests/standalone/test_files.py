"""The kinds of SD 1.5 file that ComfyUI reads."""

import sys
import zipfile
from types import ModuleType

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from dgpst import DiffusionEngine, InputError, Settings
from dgpst.models.weights import read_weights

FEW_STEPS = Settings(size=64, inversion_steps=2, sampling_steps=2)


def save_as_lightning(path, tensors, **options):
    """With what stands beside the tensors of the first SD 1.5 files. Lightning is not there when they are read."""
    module = ModuleType("pytorch_lightning.callbacks.model_checkpoint")
    module.ModelCheckpoint = callback = type("ModelCheckpoint", (), {"__module__": module.__name__})
    best = callback()
    best.score = np.float64(0.1)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("pytorch_lightning", module.__name__):
            patch.setitem(sys.modules, name, module)
        torch.save({"global_step": 9, "state_dict": tensors, "callbacks": {callback: best}}, path, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lightning.ckpt", "short keys.sft"])
def test_it_gives_its_clean_twins_picture(narrow_files, narrow_engine, astronaut, hopper, tmp_path, name):
    tensors, file = load_file(narrow_files[0]), tmp_path / name
    tensors["cond_stage_model.transformer.text_model.embeddings.position_ids"] = torch.arange(77.0)[None] - 0.01
    if file.suffix == ".ckpt":
        save_as_lightning(file, tensors | {"state_dict": {}, "model_ema.decay": torch.tensor(0.9)})
    else:
        save_file({key.replace("text_model.", ""): tensor for key, tensor in tensors.items()}, file)
    engine = DiffusionEngine.load(file, *narrow_files[1:], precision="fp32", device="cpu")
    twin = DiffusionEngine(narrow_engine.networks)
    assert torch.equal(engine.generate(astronaut, hopper, FEW_STEPS), twin.generate(astronaut, hopper, FEW_STEPS))


@pytest.mark.slow
def test_a_text_encoder_with_a_tensor_missing_is_refused(narrow_files, tmp_path):
    tensors = load_file(narrow_files[0])
    del tensors["cond_stage_model.transformer.text_model.encoder.layers.0.mlp.fc1.weight"]
    save_file(tensors, tmp_path / "cut.safetensors")
    with pytest.raises(InputError, match="lacks some of its tensors"):
        DiffusionEngine.load(tmp_path / "cut.safetensors", *narrow_files[1:], device="cpu")


def test_every_packing_of_a_pickle_is_read_and_no_name_stays_allowed(tmp_path):
    tensors, allowed = {"a": torch.arange(999.0)}, set(torch.serialization.get_safe_globals())
    save_as_lightning(tmp_path / "oldest.ckpt", tensors, _use_new_zipfile_serialization=False)
    save_as_lightning(tmp_path / "usual.ckpt", tensors)
    torch.save({"model": tensors}, tmp_path / "wrapped.ckpt")
    with (
        zipfile.ZipFile(tmp_path / "usual.ckpt") as usual,
        zipfile.ZipFile(tmp_path / "numpy 1, compressed.ckpt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in usual.namelist():
            packed.writestr(name, usual.read(name).replace(b"numpy._core", b"numpy.core"))
    for file in tmp_path.iterdir():
        torch.testing.assert_close(read_weights(file, mapped=True), tensors, atol=0, rtol=0)
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_code_beside_lightnings_callback_is_not_run(narrow_files, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    save_as_lightning(tmp_path / "bad.ckpt", {"a": Payload()})
    with pytest.raises(InputError, match="holds code"):
        DiffusionEngine.load(tmp_path / "bad.ckpt", *narrow_files[1:], device="cpu")
    assert not (tmp_path / "ran").exists()
