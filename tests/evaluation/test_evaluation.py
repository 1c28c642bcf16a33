"""`dgpst evaluate`, with the real VGG-16 and ResNet-18 as substitutes."""

import json
import shutil

import pytest
import torch

from dgpst import read_picture, write_picture
from dgpst.cli import main
from dgpst.evaluation.figures import Pair
from dgpst.evaluation.judges import Gram, face_crop
from dgpst.evaluation.perceptual import Lpips, Source
from dgpst.imaging.images import resize
from dgpst.regions.labels import from_labels
from dgpst.settings import USUAL_NETWORKS, VARIANTS

from support import exemplar_mask

VGG, RESNET = "timm/vgg16.tv_in1k", "timm/resnet18.a1_in1k"


@pytest.fixture
def evaluate(tiny, tmp_path, monkeypatch):
    """On a machine that has none of the usual networks."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    absent = {"gram": "absent/vgg", "identity": "absent/arcface"}
    for figure, name in absent.items():
        monkeypatch.setitem(USUAL_NETWORKS, figure, name)

    def run(out, *options, status=0):
        assert main(list(map(str, ["evaluate", tiny / "data", "-o", tmp_path / out, "--size", 64, *options]))) == status
        return None if status else json.loads((tmp_path / out / "report.json").read_text())

    return run


@pytest.mark.slow
def test_any_folder_of_results_with_substitutes_named(evaluate, tiny, tmp_path, capsys):
    for picture in (tiny / "data").glob("*.jpg"):
        write_picture(tmp_path / f"turned/{picture.stem}.tif", read_picture(picture).pixels.flip(1, 3))
    folders = tiny / "data", tmp_path / "turned"
    report = evaluate("out", "--results", *folders, "--gram", VGG, "--lpips", VGG, "--identity", RESNET)
    untouched, turned = (report["means"][str(folder)] for folder in folders)
    assert max(untouched["lpips"], untouched["identity"], untouched["halo"]) < 1e-4 and untouched["structure"] > 0.999
    assert turned["lpips"] > 0.2 and turned["identity"] > 0.01 and turned["structure"] < 0.5
    assert untouched["gram"] > 0 and untouched["region_error"] > 10 and 0.5 < untouched["labels_carried"] < 1
    table = capsys.readouterr().out
    assert f"identity (substitute: {RESNET})" in table and table == (tmp_path / "out/report.md").read_text()
    assert read_picture(tmp_path / "out/sheet.png").pixels.shape[-2:] == (20 + 3 * 192, 5 * 192)


@pytest.mark.slow
def test_the_ablations_run_and_missing_networks_give_no_figure(evaluate, tiny, tmp_path, capsys):
    files = [f"--checkpoint={tiny}/sd", f"--clip-vision={tiny}/encoder", f"--weights={tiny}/weights", "--pairs=1"]
    report = evaluate("out", *files, "--variants", *VARIANTS, "instant")
    assert len({figures["structure"] for figures in report["means"].values()}) == len(VARIANTS) + 1
    assert [report["means"]["full"][figure] for figure in USUAL_NETWORKS] == [None] * 3
    assert "| full | missing | missing | missing |" in capsys.readouterr().out and "--fetch" in report["notes"]["lpips"]
    again = evaluate("again", *files, "--results", tmp_path / "out/full")
    assert again["means"][str(tmp_path / "out/full")] == report["means"]["full"]


@pytest.mark.slow
def test_a_damaged_picture_costs_its_row_and_any_folder_name_is_kept_as_text(evaluate, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("instant", "a|<b>"):
        shutil.copytree(tiny / "data", name)
    (tmp_path / "instant/astronaut.jpg").write_text("damaged")
    evaluate("out", "--results", "instant", "a|<b>", "--variants", "instant", "--pairs=2", status=1)
    report, table = json.loads((tmp_path / "out/report.json").read_text()), (tmp_path / "out/report.md").read_text()
    assert {name: list(rows) for name, rows in report["pictures"].items()} == {
        name: ["grace_hopper.jpg"] for name in ("instant/", "a|<b>", "instant")
    }
    assert "is damaged" in report["failed"]["astronaut.jpg"] and "is damaged" in table and r"| a\|\<b\> |" in table


def test_mistakes(evaluate, tiny, tmp_path, capsys):
    write_picture(tmp_path / "one/astronaut.png", torch.zeros(1, 3, 8, 8))
    (tmp_path / "one/report.json").touch()
    for out, options, words in (
        ("out", ["--results", tmp_path / "one"], "no picture named grace_hopper"),
        ("out", ["--variants", "full"], "also needs --checkpoint"),
        ("one", [], "choose a new --out"),
    ):
        evaluate(out, *options, status=1)
        assert words in capsys.readouterr().err


@pytest.mark.slow
def test_gram_ignores_layout_and_lpips_does_not(astronaut):
    gram, lpips, image = Gram(Source(VGG, True)), Lpips(Source(VGG, True)), resize(astronaut, (96, 96))
    moved, recoloured = image.roll(32, 3), image.flip(1)
    assert gram(image, moved) < gram(image, recoloured) and lpips(image, moved) > lpips(image, recoloured)


def test_the_face_crop_puts_eyes_and_mouth_on_the_template_however_the_picture_lies(astronaut):
    marks = torch.cat([exemplar_mask("astronaut", astronaut, *parts) for parts in (["eyes"], ["lips", "mouth"])], 1)
    parts = from_labels(4 * (marks[:, :1] > 0.5) + 11 * (marks[:, 1:] > 0.5))
    upright, lying = face_crop(marks, parts, 112), face_crop(marks.rot90(1, (2, 3)), parts.rot90(1, (2, 3)), 112)
    heights = upright[0].sum(2) @ (torch.arange(112) + 0.5) / upright[0].sum((1, 2))
    torch.testing.assert_close(heights, torch.tensor([51.6, 92.3]), atol=1, rtol=0)
    torch.testing.assert_close(lying, upright, atol=0.01, rtol=0)
    assert face_crop(marks, parts * 0, 112) is None


def test_labels_carried_is_the_share_of_right_labels():
    labels, features = torch.arange(4).view(1, 1, 1, 4), torch.eye(4).view(1, 4, 1, 4)
    pair = Pair(None, None, labels, labels.flip(3), None)
    assert pair.labels_carried(features, features.flip(3)) == 1
    assert pair.labels_carried(features, features[..., [3, 2, 0, 1]]) == 0.5
