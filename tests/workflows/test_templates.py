"""The bundled workflows in the real ComfyUI server and frontend. Screenshots go to the test's temporary folder."""

import json
import shutil
import time

import pytest
from comfyui import serving
from support import cie76, psnr
from support.locations import ORACLE, ROOT
from support.server import FOLDER, browsing, find_chromium, install

from dgpst import read_picture

WORKFLOWS = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
BRIEFLY = {"size": 64, "inversion_steps": 2, "sampling_steps": 2}

OPEN = """async (workflow) => {
    await app.loadGraphData(workflow);
    await new Promise((done) => setTimeout(done, 1500));
    const alerts = [...document.querySelectorAll(
        '[role=dialog], [role=alertdialog], .p-toast-message, [data-testid=error-overlay]')];
    return [
        ...alerts.map((alert) => alert.innerText),
        ...app.graph.nodes.filter((node) => node.has_errors).map((node) => node.title),
    ];
}"""
QUEUE = """async (settings) => {
    for (const node of app.graph.nodes)
        for (const widget of node.widgets ?? [])
            widget.value = settings[`${node.title}.${widget.name}`] ?? settings[widget.name] ?? widget.value;
    return (await app.api.queuePrompt(0, await app.graphToPrompt())).prompt_id;
}"""


@pytest.fixture(scope="module")
def base(standins, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    install(folder, standins)
    (folder / "input").mkdir()
    for name in ("content.png", "reference.png"):
        shutil.copyfile(ORACLE / "case" / name, folder / "input" / name)
    return folder


@pytest.fixture(scope="module")
def page(comfyui, base):
    if not find_chromium():
        pytest.skip("NO CHROMIUM FOUND, so the workflows are NOT TESTED: install it, or set CHROMIUM_PATH")
    with serving(comfyui, base, "--cpu") as (address, _), browsing(address) as page:
        yield page


def workflow(name):
    return json.loads((ROOT / f"workflows/{name}.json").read_text())


def run(page, base, name, settings):
    """Open a workflow, change some widgets, queue it, and give the files that it saved."""
    assert page.evaluate(OPEN, workflow(name)) == []
    prompt = page.evaluate(QUEUE, settings)
    deadline = time.monotonic() + 900
    while not (history := page.request.get(f"/history/{prompt}").json()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    assert history[prompt]["status"]["status_str"] == "success", history[prompt]["status"]["messages"][-1]
    page.wait_for_timeout(500)
    page.screenshot(path=base / f"{name}.png")
    files = (file for output in history[prompt]["outputs"].values() for file in output.get("images", ()))
    return [base / "output" / file["subfolder"] / file["filename"] for file in files if file["type"] == "output"]


def test_the_instant_workflow_equals_the_engine_on_real_weights(page, base, engine, astronaut, hopper):
    [saved] = run(page, base, "instant", {})
    result = read_picture(saved).pixels
    assert cie76(result, astronaut).mean() > 10
    assert cie76(result, engine.transfer(astronaut, hopper)).mean() < 2


def test_the_paper_workflow_equals_the_oracle(page, base, oracle):
    settings = {"Content.image": "content.png", "Reference.image": "reference.png", "size": 0}
    [saved] = run(page, base, "dgpst_paper", settings)
    assert psnr(read_picture(saved).pixels, oracle["image"]) >= 38


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [
        ("dgpst_full_resolution", 1, (512, 512)),
        ("dgpst_blend", 1, (512, 512)),
        ("dgpst_gamma_sweep", 3, (512, 512)),
        ("dgpst_cross_domain", 1, (64, 64)),
        ("dgpst_colourise", 1, (600, 512)),
        ("dgpst_regions", 1, (512, 512)),
        ("dgpst_lora_upscale", 1, (256, 256)),
        ("instant_blend", 1, (512, 512)),
        ("instant_colourise", 1, (600, 512)),
        ("instant_regions", 1, (512, 512)),
        ("instant_shoot", 2, None),
        ("instant_sweep", 3, (512, 512)),
    ],
)
def test_a_picture_workflow_runs(page, base, name, count, size):
    saved = [read_picture(file).pixels for file in run(page, base, name, BRIEFLY if "dgpst" in name else {})]
    assert len({picture.sum().item() for picture in saved}) == len(saved) == count
    for picture in saved:
        assert size in (None, picture.shape[-2:]) and picture.std() > 0.02


@pytest.mark.parametrize("name", ["dgpst_clip", "instant_clip"])
def test_a_clip_workflow_runs(page, base, name):
    import av

    [saved] = run(page, base, name, BRIEFLY if "dgpst" in name else {})
    with av.open(saved) as clip:
        assert [(frame.width, frame.height) for frame in clip.decode(video=0)] == [(320, 320)] * 18


def test_every_workflow_was_run_and_is_in_the_template_browser_with_a_thumbnail(page):
    tested = {case[0] for case in test_a_picture_workflow_runs.pytestmark[0].args[1]}
    assert tested | {"instant", "dgpst_paper", "dgpst_clip", "instant_clip"} == set(WORKFLOWS)
    assert sorted(page.request.get("/api/workflow_templates").json()[FOLDER]) == WORKFLOWS
    for name in WORKFLOWS:
        assert page.request.get(f"/api/workflow_templates/{FOLDER}/{name}.json").json() == workflow(name)
        assert page.request.get(f"/api/workflow_templates/{FOLDER}/{name}.jpg").body().startswith(b"\xff\xd8")


def test_every_node_has_tooltips_and_a_help_page_that_names_its_inputs(page):
    ours = {name: info for name, info in page.request.get("/object_info").json().items() if name.startswith("DGPST_")}
    assert len(ours) == 11
    for name, info in ours.items():
        help_page = page.request.get(f"/extensions/{FOLDER}/docs/{name}.md").text()
        assert info["description"] and all(info["output_tooltips"])
        for socket, (_, options) in (info["input"]["required"] | info["input"].get("optional", {})).items():
            assert options["tooltip"] and f"`{socket}`" in help_page, (name, socket)


@pytest.mark.parametrize("name", ["instant", "dgpst_paper", "dgpst_full_resolution"])
def test_the_main_workflows_have_the_promised_nodes(name):
    nodes = workflow(name)["nodes"]
    assert sorted(node["title"] for node in nodes if node["type"] == "LoadImage") == ["Content", "Reference"]
    assert [node["type"] for node in nodes].count("SaveImage") == 1


def test_a_missing_model_would_be_seen_as_a_warning(page):
    broken = workflow("dgpst_paper")
    next(node for node in broken["nodes"] if node["type"] == "CheckpointLoaderSimple")["widgets_values"] = ["gone.ckpt"]
    assert page.evaluate(OPEN, broken) != []
