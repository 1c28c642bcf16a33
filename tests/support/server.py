"""The real ComfyUI server with the pack in `custom_nodes`, and the real frontend in headless Chromium."""

import json
import os
import shutil
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from playwright.sync_api import sync_playwright
from safetensors.torch import save_file

from dgpst import read_picture, write_picture

from support import example, narrow
from support.graph import lora
from support.locations import ORACLE, ROOT

FOLDER, VIDEO = "ComfyUI-DGPST", "dgpst_astronaut_pan.mp4"
# The workflows name the real files; the narrow stand-ins take those names.
MODEL_FILES = {
    "checkpoints/v1-5-pruned-emaonly.safetensors": narrow.CHECKPOINT,
    "clip_vision/CLIP-ViT-H-14-laion2B-s32B-b79K.safetensors": narrow.CLIP_VISION,
    "dgpst/CelebA_default": narrow.WEIGHTS,
}
FULL_SIZE = {
    "ckpt_name": "checkpoints/standin-sd15.safetensors",
    "clip_name": "clip_vision/standin-vit-h/model.safetensors",
    "weights": "dgpst/standin",
}
ORACLE_CASE = {widget: file.partition("/")[2] for widget, file in FULL_SIZE.items()}
ORACLE_CASE |= {"Content.image": "content.png", "Reference.image": "reference.png", "size": 0}
BLUEPRINT = "DGPST Portrait Style Transfer"
BRIEFLY = {"inversion_steps": 2, "sampling_steps": 3, "Sampling steps.value": 3, "precision": "as_loaded"}
BRIEFLY |= {"DGPST_WorkingSize.size": 64, "blueprint.size": 64, "whole_frame": True}
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "LiteGraph.Canvas.MaximumFps": 5}
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

_OPEN = """async (workflow) => {
    await app.loadGraphData(workflow, true, true, null, { openSource: "template" });
    await new Promise((done) => setTimeout(done, 300));
    const alerts = [...document.querySelectorAll(
        '[role=dialog], [role=alertdialog], .p-toast-message, [data-testid=error-overlay]')];
    return [
        ...alerts.map((alert) => alert.innerText),
        ...app.graph.nodes.filter((node) => node.has_errors).map((node) => node.title),
    ];
}"""
_EVERY_NODE = "app.rootGraph.nodes.flatMap((node) => [node, ...(node.subgraph?.nodes ?? [])])"
_PROMPT = f"""async (settings) => {{
    for (const node of {_EVERY_NODE})
        for (const widget of node.widgets ?? []) {{
            const of = (owner) => settings[`${{owner}}.${{widget.name}}`], outer = node.subgraph;
            widget.value = of(node.title) ?? of(outer ? "blueprint" : node.type)
                ?? settings[widget.name] ?? widget.value;
        }}
    return (await app.graphToPrompt()).output;
}}"""
_BYPASS = f"""(id) => {{
    for (const node of {_EVERY_NODE}) node.mode = node.id == id ? 4 : 0;
}}"""
_SELECT_NEW = """(kind) => {
    app.graph.clear();
    const node = app.graph.add(LiteGraph.createNode(kind));
    node.pos = [400, 300];
    app.canvas.centerOnNode(node);
    app.canvas.selectItems([node]);
}"""
_CHOOSE = """async ([title, file]) => {
    const node = app.graph.nodes.find((node) => node.title === title), [widget] = node.widgets;
    widget.value = file;
    await widget.callback(file);
}"""
_SHOWS_PICTURE = """(title) => {
    const node = app.graph.nodes.find((node) => node.title === title);
    const shown = app.nodeOutputs[node.id]?.images[0].filename;
    app.canvas.centerOnNode(node);
    return shown && new URL(node.imgs?.[0].src ?? location).searchParams.get("filename") === shown;
}"""
_OPEN_MASK_EDITOR = """(title) => {
    app.canvas.selectItems([app.graph.nodes.find((node) => node.title === title)]);
    app.extensionManager.command.execute("Comfy.MaskEditor.OpenMaskEditor");
}"""
_CONNECT = """([title, output, socket]) => {
    const source = app.graph.nodes.find((node) => node.title === title);
    for (const node of app.graph.nodes)
        if (node.inputs.some((input) => input.name === socket && input.link == null))
            source.connect(output, node, socket);
}"""
_STILL = "*, *::before, *::after { animation: none !important; transition: none !important; }"


class RefusedError(Exception):
    """`Title of the marked node: its message`."""


def find_chromium():
    return os.environ.get("CHROMIUM_PATH") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)


def _link(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)


def link_models(base, narrow_standins):
    for name, source in MODEL_FILES.items():
        _link(base / "models" / name, narrow_standins / source)
    _link(base / "custom_nodes/narrow_sizes.py", ROOT / "tests/support/narrow_sizes.py")


def link_full_size(base, standins):
    for name in FULL_SIZE.values():
        _link(base / "models" / name, standins / name)


def _lay_examples(inputs):
    """Load Image decodes JPEG and WebP unlike libvips, so it gets lossless twins. The video is cut short."""
    for file in (*(ROOT / "pictures").glob("*.jpg"), *(ROOT / "pictures").glob("*.webp")):
        write_picture(inputs / f"{file.name}.png", read_picture(file).pixels)
    for name in ("astronaut.png", "grace_hopper.jpg"):
        write_picture(inputs / "dgpst_shoot" / Path(name).with_suffix(".png"), example(name))
    write_frames(inputs / VIDEO, read_frames(ROOT / "pictures" / VIDEO)[:4])


def install(base, narrow_standins):
    """Lay out a ComfyUI base folder as a user would."""
    from spandrel.architectures.Compact import Compact

    skipped = shutil.ignore_patterns(".*", "__pycache__", "tests", "tools", "*.egg-info")
    shutil.copytree(ROOT, base / "custom_nodes" / FOLDER, ignore=skipped)
    shutil.copytree(ORACLE / "case", base / "input")
    _lay_examples(base / "input")
    link_models(base, narrow_standins)
    # Each of its collections would otherwise walk all that it has imported.
    (base / "custom_nodes/frozen.py").write_text("import gc; gc.freeze(); NODE_CLASS_MAPPINGS = {}")
    _link(base / "custom_nodes/remembering.py", ROOT / "tests/support/remembering.py")
    # With no weights, this upscaler repeats each pixel.
    upscaler = {name: 0 * tensor for name, tensor in Compact(num_feat=8, num_conv=1, upscale=4).state_dict().items()}
    made = {"loras/your_sd15_lora.safetensors": lora(), "upscale_models/RealESRGAN_x4plus.safetensors": upscaler}
    for name, tensors in made.items():
        (base / "models" / name).parent.mkdir()
        save_file(tensors, base / "models" / name)


def read_frames(path):
    import av

    with av.open(path) as video:
        frames = [torch.from_numpy(frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]
    return torch.stack(frames).movedim(-1, 1) / 255


def write_frames(path, frames):
    import av

    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", 12, {"crf": "10"}, width=frames.shape[3], height=frames.shape[2])
        for frame in (frames.movedim(1, -1) * 255).round().byte().contiguous().numpy():
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())


def every_node(graph):
    """Of a saved workflow, with those inside its subgraphs."""
    return [node for part in (graph, *graph.get("definitions", {}).get("subgraphs", ())) for node in part["nodes"]]


@dataclass(frozen=True)
class Run:
    files: list[Path]
    saved: list[torch.Tensor]
    warped: list[torch.Tensor]
    """What the graph previews."""
    decoded: list[torch.Tensor]
    """What VAE Decode gives."""


class Editor:
    """A setting is named `widget`, or `Node.widget` by the node's title or type. Screenshots go to `base`."""

    def __init__(self, page, base):
        self.page, self.base, self._runs = page, base, {}

    def get(self, route):
        return self.page.request.get(route)

    def warnings(self, workflow):
        """Open a workflow, given as a file or as its content."""
        return self.page.evaluate(_OPEN, workflow if isinstance(workflow, dict) else json.loads(workflow.read_text()))

    def open(self, workflow):
        assert self.warnings(workflow) == []
        return self

    def prompt(self, settings):
        return self.page.evaluate(_PROMPT, settings)

    def run(self, settings=None, again=False, rewire=None, shown=False):
        """Change some widgets of the open workflow, and queue it, unless the very same has run.

        The page follows the run only if `shown`, because drawing it takes as long as the run itself.
        """
        prompt = self.prompt(settings or {})
        if rewire:
            rewire(prompt)
        for key, node in list(prompt.items()):
            if node["class_type"] == "VAEDecode":
                prompt["decoded"] = {
                    "class_type": "PreviewImage",
                    "inputs": {"images": [key, 0]},
                    "_meta": node["_meta"],
                }
            if node["class_type"] == "LoadImage" and (self.base / f"input/{node['inputs']['image']}.png").exists():
                node["inputs"]["image"] += ".png"
        if (text := json.dumps(prompt)) not in self._runs or again or shown:
            self._runs[text] = self._queue(prompt, self.page.evaluate("app.api.clientId") if shown else "tests")
        return self._runs[text]

    def _queue(self, prompt, client):
        answer = self.page.request.post("/prompt", data={"prompt": prompt, "client_id": client}).json()
        deadline = time.monotonic() + 900
        for key, fault in answer["node_errors"].items():
            raise RefusedError(f"{prompt[key]['_meta']['title']}: {fault['errors']}")
        number = answer["prompt_id"]
        while not (history := self.get(f"/history/{number}").json().get(number)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        if history["status"]["status_str"] != "success":
            _, fault = history["status"]["messages"][-1]
            raise RefusedError(f"{prompt[fault['node_id']]['_meta']['title']}: {fault['exception_message']}")
        found = {"output": [], "temp": [], "decoded": []}
        for key, output in history["outputs"].items():
            found["output"] += (
                sorted((self.base / "output/DGPST" / prompt[key]["inputs"]["folder"]).glob("*.*"))
                if prompt[key]["class_type"] == "DGPST_InstantFolder"
                else []
            )
            for file in (file for file in output.get("images", ()) if file["type"] != "input"):
                if file["filename"].startswith("contact-sheet"):
                    continue
                path = self.base / file["type"] / file["subfolder"] / file["filename"]
                found[key if key == "decoded" else file["type"]].append(path)
        pixels = (
            [read_frames(path) if path.suffix == ".mp4" else read_picture(path).pixels for path in paths]
            for paths in found.values()
        )
        return Run(found["output"], *pixels)

    def load(self, title, file):
        """Choose a file of the input folder in a loader of either kind, as a click does."""
        self.page.evaluate(_CHOOSE, [title, file])
        return self

    def bypass(self, node_id):
        """This node alone, inside the blueprint too."""
        self.page.evaluate(_BYPASS, node_id)
        return self

    def connect(self, title, output, socket):
        """To every input of this name that is free."""
        self.page.evaluate(_CONNECT, [title, output, socket])
        return self

    def paint(self, title, *strokes):
        """In the real mask editor, with a wide brush. A stroke runs between two points, in shares of the picture."""
        page = self.page
        page.wait_for_function(_SHOWS_PICTURE, arg=title)
        page.evaluate(_OPEN_MASK_EDITOR, title)
        root = page.get_by_test_id("mask-editor-root")
        root.get_by_test_id("brush-thickness-input").fill("100")
        page.wait_for_function("document.querySelector('[data-testid=zoom-dimensions]').innerText.match(/[1-9]/)")
        page.wait_for_timeout(300)
        box = root.locator("canvas").first.bounding_box()
        for stroke in strokes:
            for (x, y), press in zip(stroke, (page.mouse.down, page.mouse.up), strict=True):
                page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=6)
                press()
        page.screenshot(path=self.base / "mask editor.png")
        page.get_by_role("dialog").get_by_role("button", name="Save").click()
        root.wait_for(state="detached")
        return self

    def help_panel(self, node_id):
        """Opens a lone node's help as its button does."""
        self.page.evaluate(_SELECT_NEW, node_id)
        self.page.get_by_test_id("info-button").click()
        panel = self.page.locator(".node-help-content")
        panel.locator(".markdown-content h1", has_text=self.page.evaluate("app.graph.nodes[0].title")).wait_for()
        return panel

    def search(self, words, add=False):
        """In the node search of an empty canvas. Gives the results, and may add the first."""
        page = self.page
        page.evaluate("app.graph.clear()")
        page.mouse.dblclick(900, 600, delay=20)
        page.get_by_role("dialog").get_by_role("combobox").fill(words)
        page.wait_for_timeout(400)
        results = page.get_by_role("dialog").get_by_role("option").all_inner_texts()
        page.keyboard.press("Enter" if add else "Escape")
        page.get_by_role("dialog").wait_for(state="detached")
        if add:
            page.mouse.click(900, 600)
            page.wait_for_function("app.graph.nodes.length")
        return results

    def screenshot(self, name):
        self.page.wait_for_timeout(500)
        self.page.screenshot(path=self.base / f"{name}.png")
        return read_picture(self.base / f"{name}.png").pixels


@contextmanager
def browsing(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1920, "height": 1080}, base_url=address)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.request.post("/api/settings", data=SETTINGS)
        page.goto("/")
        page.wait_for_function("window.app?.vueAppReady && window.app.graph", timeout=120_000)
        page.add_style_tag(content=_STILL)
        yield page
        browser.close()
