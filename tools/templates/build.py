"""Writes `workflows/*.json` and the blueprint in `subgraphs/`, through the real frontend. It needs the test extra."""

import json
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from graphs import Box, node, row
from method import NAME, blueprint
from templates import TEMPLATES

ROOT = Path(__file__).resolve().parents[2]


def write(page: Any, layout: Box, path: Path) -> None:
    # The same ids each time, so that a rebuild shows only what has changed.
    uuids = [str(uuid5(NAMESPACE_URL, f"dgpst/{path.stem}/{number}")) for number in range(64)]
    script = Path(__file__).with_name("draw.js").read_text()
    graph = page.evaluate(script, {"layout": asdict(layout), "uuids": uuids})
    path.write_text(json.dumps(graph, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    sys.path.append(str(ROOT / "tests"))
    server, comfyui = import_module("support.server"), import_module("comfyui")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "custom_nodes").mkdir()
        (Path(folder) / "custom_nodes/dgpst").symlink_to(ROOT)
        with comfyui.serving(comfyui.COMFYUI, Path(folder), "--cpu") as (address, _), server.browsing(address) as page:
            write(page, row(node(blueprint(), None, (340, 0))), ROOT / f"subgraphs/{NAME}.json")
            for make in TEMPLATES:
                write(page, make(), ROOT / f"workflows/{make.__name__}.json")


if __name__ == "__main__":
    main()
