"""The `dgpst` command."""

import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
import pyvips
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from dgpst import Look, read_picture, write_picture
from dgpst.cli import main

from support import cie76, exemplar_mask, psnr, tiny_parser
from support.locations import ORACLE, ROOT

CONTENT, REFERENCE = ROOT / "pictures/dgpst_astronaut.png", ROOT / "pictures/dgpst_grace_hopper.jpg"


def dgpst(*arguments):
    return main([str(argument) for argument in arguments])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.png"


@pytest.fixture
def refused(capsys, out):
    def check(arguments, *words):
        assert dgpst(*arguments) == 1
        message = capsys.readouterr().err.rpartition("dgpst: ")[2]
        assert message.count("\n") == 1 and all(word in message for word in words), message
        assert not out.exists()

    return check


@pytest.mark.slow
def test_the_default_is_the_instant_engine_and_needs_no_diffusers(out, engine, astronaut, hopper):
    script = "import sys; sys.modules['diffusers'] = None; from dgpst.cli import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", script, "transfer", CONTENT, REFERENCE, "-o", out], check=True, cwd=ROOT)
    assert cie76(read_picture(out).pixels, engine.transfer(astronaut, hopper)).mean() < 0.5


def test_an_idle_look_and_a_videos_empty_mask_are_refused_before_a_model_loads(tmp_path, out, refused, hopper):
    Look.of(hopper, parts="hair").save(look := tmp_path / "hair.look")
    refused(["transfer", CONTENT, look, "-o", out, "--take=makeup", "--dinov2", tmp_path], "lends none")
    write_picture(mask := tmp_path / "mask.png", torch.zeros(1, 3, 8, 8))
    video = ROOT / "pictures/dgpst_astronaut_pan.mp4"
    options = "-o", tmp_path / "out.mp4", "--mask", mask, "--dinov2", tmp_path
    refused(["transfer", video, REFERENCE, *options], "must select something")


def test_strength_zero_returns_sixteen_bits_and_alpha_exactly(tmp_path, out, astronaut):
    write_picture(tmp_path / "deep.tif", torch.cat([astronaut * 0.987, astronaut[:, :1] * 0.9], dim=1), 16)
    assert dgpst("transfer", tmp_path / "deep.tif", REFERENCE, "-o", out, "--strength", 0) == 0
    assert torch.equal(read_picture(out).pixels, read_picture(tmp_path / "deep.tif").pixels)


def test_only_and_mask(tmp_path, out, astronaut):
    write_picture(tmp_path / "left.png", (torch.arange(128) < 56).float().expand(1, 1, 128, 128))
    assert dgpst("transfer", CONTENT, REFERENCE, "-o", out, "--only", "hair,lips", "--mask", tmp_path / "left.png") == 0
    change = cie76(read_picture(out).pixels, astronaut)[0]
    assert change[:, 228:].max() == change[200:].max() == 0
    assert change[:, :220][exemplar_mask("astronaut", astronaut, "hair")[0, 0, :, :220] == 1].mean() > 5


@pytest.mark.slow
def test_a_folder_goes_on_past_a_bad_file_and_loses_no_namesake(tmp_path, capsys, astronaut):
    for name in ("a.JPG", "a.png", "z é.webp"):
        write_picture(tmp_path / "in" / name, astronaut[..., :64, :48])
    for name in ("broken.jpg", "notes.txt", "._a.JPG"):
        (tmp_path / "in" / name).write_text("not a picture")
    assert dgpst("transfer", tmp_path / "in", REFERENCE, "-o", tmp_path / "out") == 1
    assert names(tmp_path / "out") == ["a.png", "a.png.png", "review", "z é.png"]
    report = capsys.readouterr().err
    assert "broken.jpg is damaged" in report and "1 of 4" in report


@pytest.mark.slow
def test_two_folders_pair_by_name(tmp_path, capsys, astronaut):
    for name in ("a.png", "b.png", "c.png"):
        write_picture(tmp_path / "in" / name, astronaut[..., :64, :48])
    for name, value in (("0.png", 0.5), ("a.tif", 0.1), ("b.png", 0.9)):
        write_picture(tmp_path / "looks" / name, torch.full((1, 3, 32, 32), value))
    assert dgpst("transfer", tmp_path / "in", tmp_path / "looks", "-o", tmp_path / "out") == 1
    assert (
        read_picture(tmp_path / "out/a.png").pixels.mean()
        < 0.3
        < 0.7
        < read_picture(tmp_path / "out/b.png").pixels.mean()
    )
    assert "no picture named c" in capsys.readouterr().err


def test_no_input_is_overwritten(tmp_path, refused):
    content = shutil.copyfile(CONTENT, tmp_path / "a.png")
    (tmp_path / "link").symlink_to(tmp_path)
    refused(["transfer", content, REFERENCE, "-o", tmp_path / "link/a.png"], "would be overwritten")
    refused(["transfer", REFERENCE, content, "-o", content], "would be overwritten")
    refused(["transfer", CONTENT, REFERENCE, "--mask", content, "-o", content], "would be overwritten")
    refused(["transfer", tmp_path, REFERENCE, "-o", tmp_path], "would be overwritten")
    refused(["regions", tmp_path, "-o", tmp_path], "would be overwritten")
    assert content.read_bytes() == CONTENT.read_bytes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--strength", "2"], ["from 0 to 1"]),
        (["--size", "-1"], ["size is -1"]),
        (["--only", "nose"], ["'nose'", "hair"]),
        (["--mask", "gone.png"], ["no file gone.png"]),
        (["--raw"], ["--engine diffusion"]),
        (["--engine", "diffusion"], ["--checkpoint", "--weights", "drive.google.com"]),
        (["-o", "out.gif"], [".png"]),
    ],
)
def test_mistakes_get_one_sentence(out, refused, options, words):
    refused(["transfer", CONTENT, REFERENCE, "-o", out, *options], *words)


def test_a_users_own_file_is_replaced_only_when_asked(tmp_path, refused, astronaut, monkeypatch):
    write_picture(photo := tmp_path / "lab/p.jpg", astronaut[..., :64, :64])
    for own in (tmp_path / "lab/p.png", tmp_path / "styled.png"):
        own.write_text("mine")
    monkeypatch.chdir(tmp_path)
    for command in (["transfer", photo, REFERENCE, "-o", "lab"], ["regions", photo, "-o", "lab"], ["example"]):
        refused(command, "would be replaced", "--overwrite")
    assert (tmp_path / "lab/p.png").read_text() == (tmp_path / "styled.png").read_text() == "mine"
    for more in (["--overwrite"], []):
        assert dgpst("transfer", photo, REFERENCE, "-o", "lab", "--strength", 0, *more) == 0


@pytest.mark.slow
def test_an_absent_part_is_named(out, refused):
    refused(["transfer", CONTENT, REFERENCE, "-o", out, "--only", "glasses"], "No glasses could be found in")
    refused(["transfer", REFERENCE, CONTENT, "-o", out, "--only", "hat"], "reference shows no hat")


@pytest.mark.slow
def test_outside_the_chosen_part_a_wide_gamut_file_keeps_its_values_and_its_credit(tmp_path, out, astronaut):
    values, exif = (astronaut[0].movedim(0, -1) * 255).byte().numpy(), Image.Exif()
    values[400:], exif[315], exif[0x8825] = (0, 255, 0), "A. Name", {1: "N"}
    Image.fromarray(values).save(tmp_path / "p3.png", icc_profile=pyvips.Image.profile_load("p3"), exif=exif)
    assert dgpst("transfer", tmp_path / "p3.png", REFERENCE, "-o", out, "--only", "hair") == 0
    found = Image.open(out)
    assert np.array_equal(np.array(found)[200:], values[200:]) and not np.array_equal(np.array(found), values)
    assert found.getexif()[315] == "A. Name" and not found.getexif().get_ifd(0x8825)


def test_regions_writes_celebamask_numbers(tmp_path, astronaut):
    assert dgpst("regions", CONTENT, "-o", tmp_path / "labels") == 0
    labels = np.array(Image.open(tmp_path / "labels/dgpst_astronaut.png"))
    assert labels.shape == (512, 512)
    assert [labels[y, x] for y, x in ((20, 330), (120, 200), (40, 230), (400, 100))] == [0, 1, 13, 18]


def test_regions_takes_a_face_parser_and_refuses_another_segformer(tmp_path, refused):
    assert dgpst("regions", CONTENT, "-o", tmp_path, "--parser", tiny_parser(tmp_path / "face", says=12)) == 0
    assert (np.array(Image.open(tmp_path / CONTENT.name)) == 11).all()
    scenes = tiny_parser(tmp_path / "scenes", says=0, labels=150)
    refused(["regions", CONTENT, "-o", tmp_path, "--parser", scenes], "150 labels")


def test_a_name_that_the_consoles_code_page_lacks_does_not_end_the_run(tmp_path, monkeypatch):
    console, out = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True), tmp_path / "肖像.png"
    monkeypatch.setattr(sys, "stdout", console)
    assert dgpst("transfer", CONTENT, REFERENCE, "-o", out, "--strength", 0) == 0
    assert out.exists() and b"\\u8096" in console.buffer.getvalue()


class TestDiffusion:
    @pytest.fixture
    def command_on(self, out):
        def build(*files):
            named = zip(("checkpoint", "clip-vision", "weights", "sd-config"), files, strict=True)
            pictures = ORACLE / "case/content.png", ORACLE / "case/reference.png"
            return [
                "transfer",
                *pictures,
                "-o",
                out,
                "--engine=diffusion",
                *(f"--{name}={file}" for name, file in named),
            ]

        return build

    @pytest.fixture
    def command(self, command_on, narrow_files):
        return command_on(*narrow_files)

    @pytest.mark.slow
    def test_raw_in_the_machines_own_precision_equals_the_oracle(self, command_on, standins, sd_config, out, oracle):
        files = "checkpoints/standin-sd15.safetensors", "clip_vision/standin-vit-h/model.safetensors", "dgpst/standin"
        assert dgpst(*command_on(*(standins / name for name in files), sd_config), "--size", 0, "--raw") == 0
        assert psnr(read_picture(out).pixels, oracle["image"]) >= 35

    @pytest.mark.parametrize(
        ("name", "tensor", "words"),
        [
            ("v_pred", torch.zeros(1), "v-prediction"),
            ("model.diffusion_model.input_blocks.0.0.weight", torch.zeros(32, 9, 3, 3), "inpainting"),
            ("model.diffusion_model.more.attn2.to_k.weight", torch.zeros(32, 768), "another kind of model"),
        ],
    )
    def test_other_kinds_of_checkpoint_are_named(self, command, narrow_files, tmp_path, refused, name, tensor, words):
        save_file(load_file(narrow_files[0]) | {name: tensor}, tmp_path / "other.safetensors")
        refused([*command, "--checkpoint", tmp_path / "other.safetensors"], words, "stable-diffusion-v1-5")

    @pytest.mark.slow
    def test_a_small_face_is_styled_in_close_up_unless_raw_or_whole_frame(self, command, out, monkeypatch, astronaut):
        from dgpst import DiffusionEngine

        seen = []
        monkeypatch.setattr(DiffusionEngine, "generate", lambda _, image, *a, **k: seen.append(image) or image / 2)
        for options in ([], ["--whole-frame"], ["--raw"]):
            assert dgpst(command[0], CONTENT, *command[2:], *options) == 0
            assert cie76(read_picture(out).pixels, astronaut / 2).mean() < 4
        assert [image.shape[-1] < 350 for image in seen] == [True, False, False]

    def test_work_past_the_limit_is_refused_before_a_model_loads(self, command, tmp_path, refused):
        write_picture(tmp_path / "thin.png", torch.zeros(1, 3, 2, 5000))
        refused([command[0], tmp_path / "thin.png", *command[2:], "--weights=gone"], "1280000x512", "megapixels")
        refused([*command, "--size=8192", "--weights=gone"], "megapixels", "smaller size")

    def test_an_incomplete_checkpoint_is_refused(self, command, narrow_files, tmp_path, refused):
        tensors = load_file(narrow_files[0])
        save_file({key: value for key, value in tensors.items() if ".ff.net." not in key}, tmp_path / "cut.safetensors")
        refused([*command, "--checkpoint", tmp_path / "cut.safetensors"], "cut.safetensors", "stable-diffusion-v1-5")

    @pytest.mark.parametrize("damage", [("}", ",}"), ('"gelu"', '"GELU"'), ("128", '"128"')])
    def test_a_damaged_config_is_named(self, command, narrow_files, tmp_path, refused, damage):
        config = shutil.copytree(narrow_files[1], tmp_path / "clip") / "config.json"
        config.write_text(config.read_text().replace(*damage))
        refused([*command, "--clip-vision", config.parent], "config.json is damaged", "h94/IP-Adapter")

    def test_wrong_files_get_one_sentence(self, command, tmp_path, refused):
        vit_l, sdxl = tmp_path / "vit-l.safetensors", tmp_path / "sdxl.safetensors"
        save_file({"vision_model.embeddings.class_embedding": torch.zeros(1024)}, vit_l)
        save_file({"model.diffusion_model.input_blocks.0.0.weight": torch.zeros(320, 4, 3, 3)}, sdxl)
        refused([*command, "--clip-vision", vit_l], "1024 wide", "need 128", "h94/IP-Adapter")
        refused([*command, "--clip-vision", sdxl], "not a CLIP vision model", "h94/IP-Adapter")
        refused([*command, "--checkpoint", sdxl], "no SD 1.5 text encoder", "stable-diffusion-v1-5")
        refused([*command, "--checkpoint", "gone.safetensors"], "no gone.safetensors", "stable-diffusion-v1-5")
        refused([*command, "--weights", tmp_path], "lacks the DGPST adapters", "drive.google.com")
        refused([*command, "--sd-config", tmp_path], "model_index.json")
