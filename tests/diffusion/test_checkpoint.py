"""Finding and refusing weight files."""

import pickle
import shutil

import pytest
import torch
from safetensors.torch import save_file

from dgpst import InputError
from dgpst.diffusion.adapter import ATTENTION_LAYERS
from dgpst.diffusion.checkpoint import load_checkpoint

from support import tiny_adapters, tiny_controlnet


@pytest.fixture
def folder(tmp_path):
    torch.save(tiny_adapters(), tmp_path / "latest_checkpoint.pth")
    save_file(tiny_controlnet(), tmp_path / "diffusion_pytorch_model.safetensors")
    return tmp_path


def test_files_are_recognised_by_their_keys(folder):
    (folder / "latest_checkpoint.pth").rename(folder / "Copy of a.PT")
    (folder / "diffusion_pytorch_model.safetensors").rename(folder / "b (1).safetensors")
    save_file({"other": torch.ones(1)}, folder / "lora.safetensors")
    loaded = load_checkpoint(folder)
    assert loaded.semantic["to_k.31.weight"] == tiny_adapters()["ip_model.adapter_modules.31.to_k_ips.weight"]
    assert loaded.style["proj.0.bias"] == tiny_adapters()["ip_model.image_proj_model2.proj.0.bias"]


def test_the_released_names_win_over_older_checkpoints_and_other_twins_are_refused(folder):
    torch.save({key: value + 100 for key, value in tiny_adapters().items()}, folder / "50k_checkpoint.pth")
    assert load_checkpoint(folder).semantic["proj.0.weight"] == 0
    (folder / "latest_checkpoint.pth").rename(folder / "60k_checkpoint.pth")
    with pytest.raises(InputError, match="more than once"):
        load_checkpoint(folder)


def test_a_folder_a_level_deeper_is_used_and_several_are_named(folder, tmp_path_factory):
    outer = tmp_path_factory.mktemp("download")
    shutil.copytree(folder, outer / "default")
    assert load_checkpoint(outer).semantic == load_checkpoint(folder).semantic
    shutil.copytree(folder, outer / "stronger")
    with pytest.raises(InputError, match=r"several folders of weights \(default, stronger\)"):
        load_checkpoint(outer)


def test_pickled_code_is_not_run(folder):
    class Payload:
        def __reduce__(self):
            return (folder / "ran").touch, ()

    (folder / "latest_checkpoint.pth").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(InputError, match="holds code"):
        load_checkpoint(folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("name", ["latest_checkpoint.pth", "diffusion_pytorch_model.safetensors"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_named(folder, name, kept):
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(InputError, match=f"{name} is cut short.*drive.google.com"):
        load_checkpoint(folder)


def test_a_missing_tensor_is_named(folder):
    weights = tiny_adapters()
    del weights["ip_model.adapter_modules.31.to_v_ip.weight"]
    torch.save(weights, folder / "latest_checkpoint.pth")
    with pytest.raises(InputError, match=r"lacks 1 .*31\.to_v_ip"):
        load_checkpoint(folder)


def test_an_rgb_controlnet_is_named(folder):
    save_file(tiny_controlnet(3), folder / "diffusion_pytorch_model.safetensors")
    with pytest.raises(InputError, match="ControlNet with 3 hint channels"):
        load_checkpoint(folder)


def test_format_one_opens_and_a_later_format_is_named(tmp_path):
    names = [f"proj.{n}.{p}" for n in (0, 2, 3) for p in ("weight", "bias")]
    names += [f"to_{s}.{n}.weight" for s in "kv" for n in ATTENTION_LAYERS]
    stored = {f"{part}.{name}": torch.rand(1) for part in ("semantic", "style") for name in names}
    stored["controlnet.conv_in.weight"] = torch.rand(1)
    save_file(stored, tmp_path / "renamed.safetensors", {"dgpst_format": "1"})
    loaded = vars(load_checkpoint(tmp_path))
    assert {f"{part}.{name}": tensor for part in loaded for name, tensor in loaded[part].items()} == stored
    save_file(stored, tmp_path / "renamed.safetensors", {"dgpst_format": "2"})
    with pytest.raises(InputError, match=r"format 2.*update DGPST"):
        load_checkpoint(tmp_path)
