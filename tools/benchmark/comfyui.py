"""Starts ComfyUI's server, and queues workflows on it without a browser."""

import asyncio
import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from dgpst.models.installation import find_comfyui

ROOT = Path(__file__).resolve().parents[2]
COMFYUI = find_comfyui(otherwise=Path.home() / "comfy/ComfyUI")
Prompt = dict[str, dict[str, Any]]


@contextmanager
def serving(comfyui: Path, base: Path, *flags: str) -> Iterator[tuple[str, int]]:
    """The server's address and process id. It cannot import what only the command needs, as in a plain ComfyUI."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    start = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['diffusers', 'accelerate', 'cv2', 'dgpst'])); "
        "sys.argv[0] = 'main.py'; runpy.run_path('main.py', run_name='__main__')"
    )
    options = f"--listen 127.0.0.1 --port {port} --disable-api-nodes --database-url sqlite:///:memory:".split()
    address, command = f"http://127.0.0.1:{port}", [sys.executable, "-c", start, *options, *flags]
    with (base / "server.log").open("w") as log:
        server = subprocess.Popen([*command, "--base-directory", base], cwd=comfyui, stdout=log, stderr=log)
    try:
        for _ in range(1800):
            assert server.poll() is None, (base / "server.log").read_text()
            try:
                get(address, "system_stats")
                break
            except OSError:
                time.sleep(0.1)
        yield address, server.pid
    finally:
        server.kill()
        server.wait()


def get(address: str, route: str) -> Any:
    with urllib.request.urlopen(f"{address}/{route}", timeout=30) as response:
        return json.load(response)


def prompt_of(workflow: Path, settings: Mapping[str, Any]) -> Prompt:
    """A saved graph as the server takes it. A setting is named `widget` or `Node title.widget`."""
    graph = json.loads(workflow.read_text())
    sources = {link[0]: [str(link[1]), link[2]] for link in graph["links"]}
    prompt = {}
    for node in (node for node in graph["nodes"] if node["type"] != "MarkdownNote"):
        inputs = {
            name: settings.get(f"{node.get('title')}.{name}", settings.get(name, value))
            for name, value in node.get("widgets_values_named", {}).items()
        }
        inputs |= {socket["name"]: sources[socket["link"]] for socket in node["inputs"] if socket["link"]}
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt


def queue(address: str, prompt: Prompt) -> tuple[dict[str, float], list[str]]:
    """Run it. Gives the seconds spent in each kind of node, and the saved files relative to the output folder."""

    async def run() -> tuple[dict[str, float], list[str]]:
        seconds: dict[str, float] = {}
        saved, kind, since = [], None, 0.0
        async with import_module("aiohttp").ClientSession(address) as web, web.ws_connect("/ws?clientId=1") as events:
            answer = await web.post("/prompt", json={"prompt": prompt, "client_id": "1"})
            if not answer.ok:
                raise RuntimeError(await answer.text())
            async for message in events:
                event: Any = json.loads(message.data) if isinstance(message.data, str) else {"type": None}
                if event["type"] == "execution_error":
                    raise RuntimeError(f"{event['data']['node_type']}: {event['data']['exception_message']}")
                if event["type"] == "executed":
                    files = (event["data"]["output"] or {}).get("images", ())
                    saved += [f"{file['subfolder']}/{file['filename']}" for file in files if file["type"] == "output"]
                if event["type"] in ("executing", "execution_success") and kind:
                    seconds[kind] = seconds.get(kind, 0) + time.monotonic() - since
                if event["type"] == "execution_success":
                    return seconds, saved
                if event["type"] == "executing" and event["data"]["node"]:
                    kind, since = prompt[event["data"]["node"]]["class_type"], time.monotonic()
        raise RuntimeError("the server went away")

    return asyncio.run(run())


if __name__ == "__main__":
    print(COMFYUI or "")
