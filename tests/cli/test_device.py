"""`--device`, and what the commands say of it."""

import pytest
import torch

from dgpst import DiffusionEngine, InputError, InstantEngine
from dgpst.cli import device, engines, evaluate, main

from support.locations import ROOT

PICTURE = ROOT / "pictures/dgpst_astronaut.png"
FILES = "--checkpoint", "a", "--clip-vision", "b", "--weights", "c"
COMMANDS = [
    ("example",),
    ("transfer", PICTURE, PICTURE, "--engine", "diffusion", "--raw", *FILES),
    ("regions", PICTURE),
    ("regions", PICTURE, "--parser", "a"),
    ("evaluate", ROOT / "pictures"),
    ("train", "--stage", 2, "--data", ROOT / "pictures", *FILES),
]


class LoadedError(Exception):
    pass


@pytest.fixture
def run(tmp_path, monkeypatch):
    """On a machine without a card. The first model that would load ends the command, and tells its device."""
    from dgpst.training import loop

    def load(*arguments, **_):
        raise LoadedError(next(value for value in arguments if isinstance(value, torch.device)))

    for owner, name in ((InstantEngine, "load"), (DiffusionEngine, "load"), (evaluate, "Scorer"), (loop, "train")):
        monkeypatch.setattr(owner, name, load)
    monkeypatch.setattr(engines.FaceParser, "load", lambda _: type("Parser", (), {"to": load})())
    for backend in (torch.cuda, torch.backends.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    for name in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda *arguments: main([*map(str, arguments), "-o", str(tmp_path / "out")])


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_each_command_names_its_device_and_loads_onto_it_or_refuses_it_first(run, command, capsys, monkeypatch):
    for name, words in (("cuda:99", "not available here"), ("gpu", "names no device"), ("meta", "names no device")):
        assert run(*command, "--device", name) == 1
        assert f"dgpst: --device {name} " in (said := capsys.readouterr().err) and f"{words}; choose from auto" in said
    with pytest.raises(LoadedError, match="cpu"):
        run(*command)
    assert capsys.readouterr().err.startswith("dgpst: using the CPU.\n")
    monkeypatch.setattr(device, "_usable", torch.device)
    with pytest.raises(LoadedError, match="mps"):
        run(*command, "--device", "mps")
    assert capsys.readouterr().err.startswith("dgpst: using mps.\n")


@pytest.mark.parametrize(("build", "remedy"), [(None, "-m pip install torch torchvision"), ("13.0", "card's driver")])
def test_an_idle_nvidia_card_gets_its_remedy(run, tmp_path, monkeypatch, capsys, build, remedy):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setattr(torch.version, "cuda", build)
    device.announced_device("auto")
    assert remedy in (said := capsys.readouterr().err) and said.count("\n") == 1
    assert run("example", "--device", "cuda:99") == 1 and remedy in capsys.readouterr().err
    device.announced_device("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    device.announced_device("auto")
    assert capsys.readouterr().err == "dgpst: using the CPU.\n" * 2


def test_each_launched_process_takes_its_own_card_and_one_without_kernels_is_refused(monkeypatch, capsys):
    def ones(*_, device):
        if device.index == 0:
            raise RuntimeError("CUDA error: no kernel image\nand more")
        return torch.zeros(1)

    current = []
    cards = {"is_available": lambda: True, "device_count": lambda: 2, "get_device_name": lambda _: "RTX"}
    for name, function in (cards | {"set_device": current.append}).items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(device, "chosen_device", torch.device)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.raises(InputError, match=r"cannot compute on cuda:0 \(CUDA error: no kernel image\).*--device cpu"):
        device.announced_device("cuda:0")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [device.announced_device("auto")] == current == [torch.device("cuda:1")]
    assert capsys.readouterr().err == "dgpst: using cuda:1 (RTX).\n"
    with pytest.raises(InputError, match="its own card"):
        device.announced_device("cuda:1")
