"""The templates, the nodes' help and the released names, as the real server and frontend give them."""

import json
import re

import pytest
import torch

from dgpst.models.devices import has_bf16

from support import psnr
from support.locations import RELEASED, ROOT
from support.server import FOLDER, ORACLE_CASE

pytestmark = pytest.mark.slow
WORKFLOWS = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))


def workflow(name):
    return json.loads((ROOT / f"workflows/{name}.json").read_text())


@pytest.fixture(scope="module")
def ours(editor):
    return {name: info for name, info in editor.get("/object_info").json().items() if name.startswith("DGPST_")}


def test_every_workflow_is_in_the_template_browser_with_a_thumbnail(editor):
    assert sorted(editor.get("/api/workflow_templates").json()[FOLDER]) == WORKFLOWS
    for name in WORKFLOWS:
        assert editor.get(f"/api/workflow_templates/{FOLDER}/{name}.json").json() == workflow(name)
        assert editor.get(f"/api/workflow_templates/{FOLDER}/{name}.jpg").body().startswith(b"\xff\xd8")


def test_every_node_has_tooltips_and_a_help_page_that_names_its_inputs(editor, ours):
    assert {f"{name}.md" for name in ours} == {page.name for page in (ROOT / "web/docs").glob("*.md")}
    for name, info in ours.items():
        help_page = editor.get(f"/extensions/{FOLDER}/docs/{name}.md").text()
        assert info["description"] and all(info["output_tooltips"]) and not re.search(r"\bEq\.", help_page)
        for socket, (_, options) in (info["input"]["required"] | info["input"].get("optional", {})).items():
            assert options["tooltip"] and f"`{socket}`" in help_page, (name, socket)


def test_each_help_page_fits_the_side_panel_and_a_pixel_nodes_shows_a_picture(editor, ours):
    for name, info in ours.items():
        panel = editor.help_panel(name)
        assert panel.evaluate("panel => panel.scrollWidth <= panel.clientWidth && panel.clientWidth < 400"), name
        if {"IMAGE", "MASK"} & set(info["output"]):
            editor.page.wait_for_function("image => image.naturalWidth > 0", arg=panel.locator("img").element_handle())
    editor.screenshot("help")


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASED.iterdir()))
def test_released_nodes_keep_their_sockets_widget_order_and_choices(ours, release):
    for name, released in json.loads((RELEASED / release / "nodes.json").read_text()).items():
        for side in ("required", "optional"):
            inputs = [f"{socket}:{spec[0]}" for socket, spec in ours[name]["input"].get(side, {}).items()]
            assert inputs[: len(released[side])] == released[side]
        assert len(ours[name]["input"]["required"]) == len(released["required"])
        assert ours[name]["output"][: len(released["outputs"])] == released["outputs"]
        for widget, choices in released.get("choices", {}).items():
            assert set(choices) <= set(ours[name]["input"]["required"][widget][1]["options"])


@pytest.mark.parametrize("name", ["instant", "dgpst_paper", "dgpst_full_resolution"])
def test_the_main_workflows_have_the_promised_nodes(name):
    nodes, loader = workflow(name)["nodes"], "LoadImage" if name == "dgpst_paper" else "DGPST_LoadPortrait"
    assert sorted(node["title"] for node in nodes if node["type"] == loader) == ["Content", "Reference"]
    assert [node["type"] for node in nodes].count("SaveImage") == 1


def test_the_paper_workflow_on_its_tuned_path_equals_the_oracle(editor, oracle):
    prompt = editor.open(workflow("dgpst_paper")).prompt(ORACLE_CASE)
    assert [node["inputs"]["precision"] for node in prompt.values() if node["class_type"] == "DGPST_Speed"] == ["auto"]
    # The oracle's bounds for half precision and for fp32.
    assert psnr(editor.run().saved[0], oracle["image"]) >= (35 if has_bf16(torch.device("cpu")) else 38)
    editor.screenshot("dgpst_paper")
    editor.page.request.post("/free", data={"unload_models": True, "free_memory": True})
    assert "Update DGPST" not in (editor.base / "server.log").read_text()


def test_a_missing_model_would_be_seen_as_a_warning(editor):
    broken = workflow("dgpst_paper")
    next(node for node in broken["nodes"] if node["type"] == "CheckpointLoaderSimple")["widgets_values"] = ["gone.ckpt"]
    assert editor.warnings(broken) != []
