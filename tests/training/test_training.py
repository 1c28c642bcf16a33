"""`dgpst train`, on tiny networks."""

import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dgpst import InputError
from dgpst.cli import main
from dgpst.diffusion.adapter import ATTENTION_LAYERS
from dgpst.diffusion.checkpoint import load_checkpoint
from dgpst.diffusion.warp import Side, warp, warp_values
from dgpst.files.dataset import find_examples
from dgpst.settings import Recipe
from dgpst.training import loop

from support import seeded
from support.locations import RELEASED

pytestmark = pytest.mark.slow
VGG = "timm/vgg16.tv_in1k"


@pytest.fixture(autouse=True)
def _inference_mode():
    """In place of conftest.py's: these tests need gradients."""


@pytest.fixture(scope="module")
def arguments(tiny):
    def build(out, stage, steps, *more):
        named = {"stage": stage, "steps": steps, "data": tiny / "data", "out": out, "size": 64, "lr": 1e-3}
        named |= {"checkpoint": tiny / "sd", "clip-vision": tiny / "encoder", "precision": "fp32", "cycle-weight": 0}
        return ["train", *(f"--{name}={value}" for name, value in named.items()), *map(str, more)]

    return build


@pytest.fixture(scope="module")
def train(arguments):
    def run(out, *rest, status=0):
        # accelerate keeps one precision for the life of a process.
        AcceleratorState._reset_state(reset_partial_state=True)
        assert main(arguments(out, *rest)) == status
        return out

    return run


def weights(folder):
    return load_file(folder / "dgpst.safetensors")


def changed(after, before):
    return {name.partition(".")[0] for name, tensor in weights(after).items() if not tensor.equal(before[name])}


def gradient(folder):
    """Adam's running mean, which follows the gradient's size as well as its direction."""
    state = torch.load(folder / "resume.state", weights_only=True)["parts"]["optimizer"]["state"]
    return torch.cat([entry["exp_avg"].flatten() for entry in state.values()])


def curves(folder):
    events = EventAccumulator(str(folder / "logs")).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}, events.Tags()


def test_the_defaults_are_the_papers():
    first, second = Recipe(1), Recipe(2)
    assert (first.total_steps, second.total_steps, first.lr, first.batch, first.size) == (
        500_000,
        300_000,
        1e-5,
        1,
        512,
    )
    assert (first.mask_weight, first.cycle_weight) == (10, 1)


def test_the_training_warp_is_the_inference_warp():
    ours, theirs, reference = seeded(2, 8, 5, 7), seeded(2, 8, 6, 4, seed=1), seeded(2, 3, 48, 32, seed=2)
    expected = warp(Side(seeded(2, 3, 40, 56), ours), Side(reference, theirs)).image
    torch.testing.assert_close(warp_values(reference, theirs, ours, (40, 56)), expected)


def test_each_stage_trains_its_own_networks_logs_and_feeds_the_next(train, tiny, tmp_path):
    start = weights(train(tmp_path / "0", 1, 0, "--precision", "auto"))
    first = train(tmp_path / "1", 1, 2, "--cycle-weight", 1, "--lpips", VGG, "--precision", "auto")
    second = train(tmp_path / "2", 2, 2, "--weights", first, "--precision", "auto")
    assert changed(first, start) == {"semantic"} and changed(second, weights(first)) == {"style", "controlnet"}
    for folder, losses in ((first, {"noise", "mask", "cycle"}), (second, {"noise"})):
        scalars, tags = curves(folder)
        assert set(scalars) == losses | {"seconds per step"} and len(scalars["noise"]) == 2 and tags["images"]
    files = [f"--checkpoint={tiny}/sd", f"--clip-vision={tiny}/encoder", f"--weights={second}", "--preset=fast"]
    assert main(["example", "--engine=diffusion", *files, "--size=64", f"--out={tmp_path}/out.png"]) == 0


@pytest.mark.parametrize("loss", [["--mask-weight", 10], ["--cycle-weight", 1, "--lpips", VGG]])
def test_each_warp_loss_reaches_the_adapter(train, tmp_path_factory, tmp_path, loss):
    noise_only = tmp_path_factory.getbasetemp() / "noise only"
    if not noise_only.exists():
        train(noise_only, 1, 1, "--mask-weight", 0)
    both = gradient(train(tmp_path, 1, 1, "--mask-weight", 0, *loss))
    assert (both - gradient(noise_only)).norm() > 0.01 * both.norm()


@pytest.mark.parametrize("stage", [1, 2])
def test_two_processes_accumulation_and_checkpointing_give_the_same_update(train, arguments, tiny, tmp_path, stage):
    shared = stage, 2, "--weights", tiny / "weights"
    whole = train(tmp_path / "whole", *shared, "--batch", 2, "--no-checkpointing")
    train(tmp_path / "accumulated", *shared, "--accumulate", 2, "--cache", tmp_path / "latents")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "dgpst"]
    subprocess.run([*command, *arguments(tmp_path / "two", *shared)], check=True, cwd=tmp_path)
    start, expected = (torch.cat([t.flatten() for t in weights(f).values()]) for f in (tiny / "weights", whole))
    for folder in (tmp_path / "accumulated", tmp_path / "two"):
        found = torch.cat([tensor.flatten() for tensor in weights(folder).values()])
        errors = (
            (gradient(folder) - gradient(whole)).norm() / gradient(whole).norm(),
            (found - expected).norm() / (expected - start).norm(),
        )
        print(f"stage {stage}, {folder.name}: gradient {errors[0]:.1e}, update {errors[1]:.1e}")
        assert errors[0] < 1e-4 and errors[1] < 1e-3
        np.testing.assert_allclose(curves(folder)[0]["noise"], curves(whole)[0]["noise"], rtol=1e-4)


def test_a_killed_run_resumes_to_the_same_weights(train, arguments, tmp_path, monkeypatch):
    shared = 2, 5, "--save-every", 2, "--resume"
    unbroken, broken = train(tmp_path / "unbroken", *shared), tmp_path / "broken"
    with subprocess.Popen([sys.executable, "-m", "dgpst", *arguments(broken, *shared)], cwd=tmp_path) as child:
        while not (broken / "resume.state").exists():
            assert child.poll() is None
            time.sleep(0.001)
        child.kill()
    assert torch.load(broken / "resume.state", weights_only=True)["step"] < 5

    def die_in_the_middle(state, path):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", die_in_the_middle)
        train(broken, *shared, status=130)
    (broken / f".{'0' * 32}.{child.pid}.partial").touch()
    assert changed(train(broken, *shared), weights(unbroken)) == set()
    assert sorted(path.name for path in broken.iterdir()) == ["dgpst.safetensors", "logs", "resume.state"]
    (broken / "dgpst.safetensors").unlink()
    assert changed(train(broken, *shared), weights(unbroken)) == set()


def test_a_resumed_stage_keeps_the_other_stages_work_without_being_told_again(train, tmp_path):
    first = train(tmp_path / "1", 1, 1)
    train(tmp_path / "2", 2, 1, "--weights", first)
    assert changed(train(tmp_path / "2", 2, 2, "--resume"), weights(first)) == {"style", "controlnet"}


def test_resuming_on_anything_else_is_refused(train, tiny, tmp_path, capsys):
    def refused(*options, words):
        train(run, 2, 2, "--resume", *options, status=1)
        assert words in capsys.readouterr().err

    data, sd = (shutil.copytree(tiny / name, tmp_path / name) for name in ("data", "sd"))
    run = train(tmp_path / "run", 2, 1, "--weights", RELEASED / "0.2.0/run")
    before, unet = {n: t.clone() for n, t in weights(run).items()}, sd / "unet/diffusion_pytorch_model.safetensors"
    save_file({name: tensor * 1.001 for name, tensor in load_file(unet).items()}, unet)
    refused("--checkpoint", sd, words="another --checkpoint")
    shutil.copy(data / "grace_hopper.jpg", data / "astronaut.jpg")
    refused("--data", data, words="another --data")
    (run / "dgpst.safetensors").unlink()
    refused(words="other stage's weights")
    # A removed photo is allowed, and its label map is not taken for one.
    (data / "astronaut.jpg").unlink()
    assert [example.picture.name for example in find_examples(data)] == ["grace_hopper.jpg", "pere_tanguy.jpg"]
    train(run, 2, 1, "--resume", "--data", data, "--weights", RELEASED / "0.2.0/run")
    assert changed(run, before) == set()


def test_ctrl_c_saves_the_step_and_a_damaged_cache_is_made_again(train, tmp_path, monkeypatch):
    def update(self, batches, update=loop._Run._update):
        signal.raise_signal(signal.SIGINT)
        return update(self, batches)

    shared = 1, 9, "--cache", tmp_path / "cache", "--resume"
    monkeypatch.setattr(loop._Run, "_update", update)
    train(tmp_path / "first", *shared, status=130)
    assert torch.load(tmp_path / "first/resume.state", weights_only=True)["step"] == 1
    for file in (tmp_path / "cache").iterdir():
        file.write_bytes(file.read_bytes()[:99])
    assert changed(train(tmp_path / "again", *shared, status=130), weights(tmp_path / "first")) == set()


def test_a_run_of_format_one_transfers_and_resumes(train, tiny, tmp_path):
    """0.2.0 wrote it, after one step of stage 1 on the tiny networks."""
    run = shutil.copytree(RELEASED / "0.2.0/run", tmp_path / "run")
    stored, loaded = weights(run), vars(load_checkpoint(run))
    found = {f"{network}.{name}": tensor for network in loaded for name, tensor in loaded[network].items()}
    torch.testing.assert_close(found, stored, rtol=0, atol=0)
    files = [f"--checkpoint={tiny}/sd", f"--clip-vision={tiny}/encoder", f"--weights={run}", "--preset=fast"]
    assert main(["example", "--engine=diffusion", *files, "--size=64", f"--out={tmp_path}/out.png"]) == 0
    stored = {name: tensor.clone() for name, tensor in stored.items()}
    assert changed(train(run, 1, 2, "--resume"), stored) == {"semantic"} and len(curves(run)[0]["noise"]) == 1


def test_it_starts_from_ip_adapter_and_the_unet_as_the_authors_do(train, tiny, tmp_path):
    own = load_checkpoint(tiny / "weights").style
    theirs = {f"image_proj.{name}": tensor + 1 for name, tensor in own.items() if name.startswith("proj")}
    theirs |= {
        f"ip_adapter.{n}.to_{s}_ip.weight": own[f"to_{s}.{n}.weight"] + 1 for n in ATTENTION_LAYERS for s in "kv"
    }
    save_file(theirs, tmp_path / "face.safetensors")
    start = load_checkpoint(train(tmp_path / "out", 1, 0, "--ip-adapter", tmp_path / "face.safetensors"))
    unet = load_file(tiny / "sd/unet/diffusion_pytorch_model.safetensors")
    assert all(start.style[name].equal(tensor + 1) for name, tensor in own.items())
    assert start.semantic["proj.2.weight"].equal(own["proj.2.weight"] + 1)
    assert start.semantic["to_v.31.weight"].equal(unet["mid_block.attentions.0.transformer_blocks.0.attn2.to_v.weight"])
    assert start.controlnet["conv_in.weight"].equal(unet["conv_in.weight"])


def test_mistakes_are_named_and_lose_nothing(train, tiny, tmp_path, capsys, monkeypatch):
    def refused(out, *rest, words):
        train(out, *rest, status=1)
        assert words in capsys.readouterr().err

    run, data = train(tmp_path / "run", 2, 1), shutil.copytree(tiny / "data", tmp_path / "data")
    before = weights(run)
    refused(run, 2, 2, words="add --resume")
    refused(run, 1, 2, "--resume", words="has stage 2, not 1")
    refused(run, 2, 2, "--resume", "--batch", 2, words="whole batch 1, not 2")
    refused(tiny / "weights", 2, 2, "--resume", words="already holds weights")
    refused(tmp_path / "a", 2, 1, "--size", 100, words="multiple of 16")
    refused(tmp_path / "a", 2, 1, "--ip-adapter", run / "dgpst.safetensors", words="h94/IP-Adapter")
    refused(tmp_path / "nan", 2, 9, "--lr", 1e30, words="not finite")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    refused(tmp_path / "a", 1, 1, "--cycle-weight", 1, words="add --fetch")
    (data / "astronaut.png").unlink()
    refused(tmp_path / "a", 1, 1, "--data", data, words="1 of 3 pictures")
    (data / "astronaut.jpg").write_text("damaged")
    refused(tmp_path / "b", 2, 4, "--data", data, words="astronaut.jpg is damaged")
    assert (
        changed(run, before) == set()
        and (tmp_path / "b/resume.state").exists()
        and not (tmp_path / "nan/resume.state").exists()
        and not (tmp_path / "a").exists()
    )


def test_celebamask_as_it_is_distributed(tmp_path):
    (tmp_path / "CelebA-HQ-img").mkdir()
    for number in (7, 2001, 28000):
        Image.new("RGB", (32, 32)).save(tmp_path / f"CelebA-HQ-img/{number}.jpg")
    (tmp_path / "CelebAMask-HQ-mask-anno/1").mkdir(parents=True)
    for part, width in (("skin", 384), ("hair", 256), ("cloth", 128)):
        mask = Image.new("RGB", (512, 512))
        mask.paste("white", (0, 0, width, 512))
        mask.save(tmp_path / f"CelebAMask-HQ-mask-anno/1/02001_{part}.png")
    bare, whole = find_examples(tmp_path)
    assert whole.labels((1, 4)).flatten().tolist() == [18, 13, 1, 0]
    assert [example.picture.stem for example in find_examples(tmp_path, held_out=True)] == ["28000"]
    with pytest.raises(InputError, match="no masks"):
        bare.labels((4, 4))
