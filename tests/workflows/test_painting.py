"""Painting in the real mask editor selects, and a cut-out keeps its transparency."""

import json
import shutil

import pytest
import torch
from PIL import Image

from dgpst import write_picture
from dgpst.imaging.images import resample, resize, size_of

from support import cie76
from support.locations import RELEASED, ROOT
from support.server import BRIEFLY

pytestmark = pytest.mark.slow
TEMPLATES = sorted((ROOT / "workflows").glob("*.json"))
RIGHT = (0.78, 0.05), (0.78, 0.95)


@pytest.fixture(scope="module")
def pair(astronaut):
    """Two people."""
    person = resize(astronaut[..., :400, 100:356], (300, 192))
    return torch.cat([person, person], dim=3).mul(255).round() / 255


@pytest.fixture(scope="module")
def files(editor, pair):
    cut_out = torch.cat([pair, torch.ones_like(pair[:, :1])], dim=1)
    cut_out[:, 3, -60:, :60] = 0
    write_picture(editor.base / "input/pair.png", pair)
    write_picture(editor.base / "input/cut-out.png", cut_out)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(editor.base / "input/cut-out.png").rotate(90, expand=True).save(editor.base / "sideways.tif", exif=exif)
    return editor.base / "input", cut_out


def assert_right_one_changed(result, before):
    change = cie76(result, resample(before, size_of(result)))[0]
    left, right = change[: len(change) * 2 // 3].chunk(2, dim=1)
    assert left[:, : left.shape[1] * 3 // 4].mean() < 0.2 * right.mean() and right.max() > 10
    return left


@pytest.fixture(scope="module")
def painting(editor, files):
    """Made over an uploaded sideways TIFF with transparency, which the browser could not show by itself."""
    editor.open(ROOT / "workflows/instant.json")
    with editor.page.expect_file_chooser() as chooser:
        editor.page.mouse.click(1000, 1040)
        editor.page.evaluate(
            "app.graph.nodes.find((node) => node.title === 'Content').widgets.find((w) => w.name === "
            "'upload').callback()"
        )
    with editor.page.expect_response(lambda response: "dgpst/preview?file=sideways" in response.url):
        chooser.value.set_files(editor.base / "sideways.tif")
    editor.page.wait_for_timeout(300)
    prompt = editor.paint("Content", RIGHT).prompt({})
    [inputs] = [node["inputs"] for node in prompt.values() if node["_meta"]["title"] == "Content"]
    assert inputs["file"] == "sideways.tif"
    return inputs


@pytest.mark.parametrize(
    "template", [t for t in TEMPLATES if not t.stem.endswith(("clip", "shoot", "paper"))], ids=lambda t: t.stem
)
def test_only_the_painted_person_changes_and_the_cut_out_stays(editor, files, painting, template):
    settings = BRIEFLY | {f"Content.{name}": value for name, value in painting.items()}
    run, cut_out = editor.open(template).run(settings), files[1]
    for result in run.saved:
        left = assert_right_one_changed(result, cut_out)
        assert (result[:, 3:] - resample(cut_out[:, 3:], size_of(result))).abs().mean() < 0.005
        assert left.max() == 0 or size_of(result) != size_of(cut_out)


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda template: template.stem)
def test_every_loader_of_a_template_selects(template):
    graph = json.loads(template.read_text())
    for node in (node for node in graph["nodes"] if node["type"] in ("LoadImage", "DGPST_LoadPortrait")):
        assert node["type"] != "LoadImage" or template.stem == "dgpst_paper"
        assert all(output["links"] for output in node["outputs"]), node["title"]


def test_a_painted_reference_lends_only_there_and_a_new_file_drops_the_painting(editor, files, pair):
    green = pair.clone()
    green[:, ::2, :, 192:] *= 0.4
    write_picture(files[0] / "green.png", green)
    editor.open(ROOT / "workflows/instant.json").load("Content", "pair.png").load("Reference", "green.png")
    [result] = editor.paint("Reference", RIGHT).run().saved
    editor.screenshot("painted")
    assert result.shape == pair.shape and cie76(result[..., :192], green[..., 192:]).mean() < 8
    assert not any(node["inputs"].get("image") for node in editor.load("Reference", "pair.png").prompt({}).values())


class TestLoadImage:
    """Saved 0.2.0 graphs, and `dgpst_paper`, have its MASK on a transparency socket."""

    @pytest.fixture(scope="class")
    @classmethod
    def painted(cls, editor, files):
        prompt = (
            editor.open(RELEASED / "0.2.0/instant.json").load("Content", "pair.png").paint("Content", RIGHT).prompt({})
        )
        [name] = [node["inputs"]["image"] for node in prompt.values() if node["_meta"]["title"] == "Content"]
        return {"Content.image": name}

    @pytest.mark.parametrize("name", ["instant", "dgpst_full_resolution"])
    @pytest.mark.parametrize("on_both", [False, True])
    def test_painting_selects_and_leaves_no_hole(self, editor, painted, pair, name, on_both):
        editor.open(RELEASED / f"0.2.0/{name}.json")
        if on_both:
            editor.connect("Content", 1, "content_mask")
        [result] = editor.run(BRIEFLY | painted).saved
        assert result.shape == pair.shape and assert_right_one_changed(result, pair).max() == 0

    def test_the_paper_changes_only_there_and_keeps_a_cut_outs_alpha(self, editor, files, painted, pair):
        run = editor.open(ROOT / "workflows/dgpst_paper.json").run(BRIEFLY | painted)
        for result in (*run.warped, *run.saved):
            assert_right_one_changed(result, pair)
        [result] = editor.run({"Content.image": "cut-out.png"}).saved
        assert (result[:, 3:] - resample(files[1][:, 3:], size_of(result))).abs().mean() < 0.005

    def test_a_painted_correction_becomes_that_part_and_selects_nothing(self, editor, painted, pair):
        editor.open(RELEASED / "0.2.0/instant_regions.json").connect("Content", 1, "mask")
        [result] = editor.run(painted).saved
        change = cie76(result, pair)[0]
        assert result.shape == pair.shape and change[20:40, 80:110].mean() > 3 and change[250:, 280:320].mean() > 5


def test_a_shoot_is_run_again_when_its_folder_has_changed(editor, files):
    (files[0] / "growing").mkdir()
    editor.open(ROOT / "workflows/instant_shoot.json")
    for count, name in enumerate(("b.png", "a.png"), start=1):
        shutil.copy(files[0] / "pair.png", files[0] / "growing" / name)
        run = editor.run({"folder": "growing", "strength": 0}, again=True)
        assert len(run.warped) == count
    saved = sorted(path.name for path in (editor.base / "output/DGPST/growing").iterdir())
    assert saved == ["a.png", "b.png", "review"]
