"""The templates, the nodes' help and the released names, as the real server and frontend give them."""

import json
import re

import pytest
import torch

from dgpst.models.devices import has_bf16

from support import psnr
from support.locations import RELEASED, ROOT
from support.server import BLUEPRINT, BRIEFLY, FOLDER, ORACLE_CASE, every_node, link_full_size

pytestmark = pytest.mark.slow
WORKFLOWS = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
WIDGET = ":(INT|FLOAT|BOOLEAN|COMBO|STRING)$"
_VIEW = """() => {
    const { ds } = app.canvas, boxes = app.graph.nodes.map((node) => [node.title, ...node.getBounding()]);
    const onScreen = ([, x, y, width, height]) => [[x, y], [x + width, y + height]].every((point) => {
        const [across, down] = ds.convertOffsetToCanvas(point);
        return across > 60 && across < innerWidth && down > 90 && down < innerHeight;
    });
    const meets = (one) => boxes.some((other) => other !== one && [1, 2].every(
        (n) => one[n] < other[n] + other[n + 2] && other[n] < one[n] + one[n + 2]));
    const hidden = boxes.filter((box) => !onScreen(box));
    return { readable: ds.scale >= 0.57, hidden, overlapping: boxes.filter(meets) };
}"""
_COMPARE_BOX = """() => {
    const node = app.graph.nodes.find((node) => node.type === "ImageCompare"), { ds } = app.canvas;
    return [...ds.convertOffsetToCanvas(node.pos), ...[...node.size].map((side) => side * ds.scale)];
}"""
_TYPE_NUMBERS = """() => app.graph.nodes.filter((node) => node.type === "PrimitiveFloat").map((node) => {
    const [widget] = node.widgets, event = { e: new Event("click"), node, canvas: app.canvas };
    const type = (value) => () => widget.setValue(value, event);
    return [type(0.75), () => widget.decrementValue(event), type(-1), type(50)].map((act) => (act(), widget.value));
})"""


def workflow(name):
    return json.loads((ROOT / f"workflows/{name}.json").read_text())


@pytest.fixture(scope="module")
def ours(editor):
    nodes = editor.get("/object_info").json()
    return {name: info for name, info in nodes.items() if name.startswith("DGPST_") and not info["dev_only"]}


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
            sockets = ours[name]["input"].get(side, {}).items()
            inputs = [f"{socket}:{kind}" for socket, spec in sockets for kind in str(spec[0]).split(",")]
            # A saved workflow finds a socket by its name, and a widget's value by its place.
            widgets, before = ([s for s in some if re.search(WIDGET, s)] for some in (inputs, released[side]))
            assert set(released[side]) <= set(inputs) and widgets[: len(before)] == before
        assert len(ours[name]["input"]["required"]) == len(released["required"])
        assert ours[name]["output"][: len(released["outputs"])] == released["outputs"]
        for widget, choices in released.get("choices", {}).items():
            assert set(choices) <= set(ours[name]["input"]["required"][widget][1]["options"])


@pytest.mark.parametrize("name", ["instant", "dgpst_paper", "dgpst_full_resolution"])
def test_the_main_workflows_have_the_promised_nodes(name):
    nodes, loader = workflow(name)["nodes"], "LoadImage" if name == "dgpst_paper" else "DGPST_LoadPortrait"
    assert sorted(node["title"] for node in nodes if node["type"] == loader) == ["Content", "Reference"]
    assert [node["type"] for node in nodes].count("SaveImage") == 1


@pytest.mark.parametrize("name", WORKFLOWS)
def test_it_opens_readable_and_whole_on_one_screen(editor, name):
    assert editor.open(workflow(name)).page.evaluate(_VIEW) == {"readable": True, "hidden": [], "overlapping": []}
    titles = [node.get("title", node["type"]) for node in workflow(name)["nodes"]]
    assert titles[0] == "Start here" and ("Before and after" in titles or name == "dgpst_paper")


def test_the_compare_slider_shows_both_pictures_on_the_classic_canvas(editor, astronaut):
    [after] = editor.open(workflow("instant")).run({"strength": 0.9}, shown=True).saved
    left, top, width, height = editor.page.evaluate(_COMPARE_BOX)
    for share, expected in ((0.99, astronaut), (0.01, after)):
        editor.page.mouse.move(left + share * width, top + height / 2)
        shown = editor.screenshot("compare")[..., int(top + height / 2) :, int(left) : int(left + width)]
        shown = shown[..., 20:50, int(width * 0.2) : int(width * 0.3)].mean((2, 3))
        errors = [
            (shown - x[..., 270:330, 100:150].mean((2, 3))).norm() for x in (expected, astronaut + after - expected)
        ]
        assert errors[0] < errors[1] / 3


def test_the_regions_template_shows_what_was_found(editor, engine, astronaut):
    [shown, *_] = editor.open(workflow("instant_regions")).run().warped
    assert psnr(shown, engine.preview(astronaut)) > 40


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("style transfer", "Instant Portrait Transfer"),
        ("style transfer", BLUEPRINT),
        *((words, "Instant Portrait Transfer") for words in ("color match", "recolor", "colorize")),
        *((words, "Portrait Regions") for words in ("hair mask", "face parsing")),
    ],
)
def test_a_search_finds_our_nodes(editor, words, found):
    assert any(found in result for result in editor.search(words)[:8])


def test_the_templates_hold_the_blueprint_and_it_can_be_added_from_the_search(editor):
    def inside(graph):
        [subgraph] = graph["definitions"]["subgraphs"]
        return [(node["type"], node.get("widgets_values")) for node in subgraph["nodes"]]

    blueprint = inside(json.loads((ROOT / f"subgraphs/{BLUEPRINT}.json").read_text()))
    for name in (name for name in WORKFLOWS if name.startswith("dgpst") and name != "dgpst_paper"):
        assert all(node in inside(workflow(name)) for node in blueprint), name
    editor.search(BLUEPRINT, add=True)
    widgets = editor.page.evaluate(
        "app.graph.nodes[0].widgets.map((w) => [w.name, w.value, w.options.min, w.options.max])"
    )
    assert ["gamma", 1, 0, 1] in widgets and ["sampling_steps", 30, 2, 500] in widgets


@pytest.mark.parametrize("name", ["dgpst_paper", "dgpst_gamma_sweep", "instant_sweep"])
def test_a_stock_number_steps_finely_and_stays_in_its_range(editor, name):
    found = editor.open(workflow(name)).page.evaluate(_TYPE_NUMBERS)
    assert found and all(values == [0.75, 0.7, 0, 1] for values in found)


def test_the_oracles_bounds_hold_through_the_blueprint_on_its_tuned_path(editor, oracle, standins):
    """The paper's flat graph is held to the blueprint bit for bit, on the narrow stand-ins."""
    paper = {"raw": True, "framing": "centre_crop", "Content.file": "content.png", "Reference.file": "reference.png"}
    pictures = {name: value for name, value in ORACLE_CASE.items() if name.endswith((".image", "size"))}
    brief = {name: value for name, value in BRIEFLY.items() if name.endswith(("steps", "steps.value"))}
    [flat] = editor.open(workflow("dgpst_paper")).run(brief | pictures).saved
    [inside] = editor.open(workflow("dgpst_full_resolution")).run(brief | paper | {"size": 0}).saved
    assert torch.equal(flat, inside)
    link_full_size(editor.base, standins)
    models = {name: value for name, value in ORACLE_CASE.items() if not name.endswith(".image")}
    prompt = editor.open(workflow("dgpst_full_resolution")).prompt(models | paper)
    assert [node["inputs"]["precision"] for node in prompt.values() if node["class_type"] == "DGPST_Speed"] == ["auto"]
    # The oracle's bounds for half precision and for fp32.
    assert psnr(editor.run().saved[0], oracle["image"]) >= (35 if has_bf16(torch.device("cpu")) else 38)
    editor.page.request.post("/free", data={"unload_models": True, "free_memory": True})
    assert "Update DGPST" not in (editor.base / "server.log").read_text()


def test_with_no_models_all_three_loaders_are_marked(editor):
    bare = workflow("dgpst_full_resolution")
    loaders = [node for node in every_node(bare) if "models" in node["properties"]]
    for node in loaders:
        node["widgets_values"] = [f"gone/{node['widgets_values'][0]}"]
    assert editor.warnings(bare)[-3:] == ["Load Checkpoint", "Load CLIP Vision", "Load DGPST Weights"]
