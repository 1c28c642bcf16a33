"""Small upright sRGB copies for the browser, which cannot show a TIFF or a HEIC, and for the mask editor."""

import asyncio
import hashlib
from pathlib import Path
from typing import Any

from torch import Tensor

from ...dgpst.errors import InputError
from ...dgpst.imaging.images import resample, scaled, size_of
from . import folders
from .drift import optional, required
from .painting import flattened

EDITOR_SIDE, RESULT_SIDE = 2048, 768


def shrunk(picture: Tensor, long_side: int) -> Tensor:
    return resample(picture, scaled(size_of(picture), min(1, long_side / max(size_of(picture)))))


def saved(picture: Tensor, key: object) -> dict[str, str]:
    """In ComfyUI's temp folder, as the frontend names a file."""
    from ...dgpst.files.writing import write_picture

    name = f"dgpst-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.png"
    write_picture(folders.temp_folder() / name, picture)
    return {"filename": name, "subfolder": "", "type": "temp"}


def stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does."""
    return str(path), path.stat().st_size, path.stat().st_mtime_ns


def _for_editor(name: str) -> dict[str, Any]:
    try:
        with required():
            from ...dgpst.files.reading import read_picture
        path = folders.input_file(name)
        picture = read_picture(path)
        return {**saved(shrunk(flattened(picture.pixels), EDITOR_SIDE), stamp(path)), "notes": picture.notes}
    except InputError as error:
        return {"error": str(error)}


def add_route() -> None:
    """For web/portrait.js."""
    with optional("Load Portrait shows only what the browser can read"):
        from aiohttp import web
        from server import PromptServer

        async def preview(request: web.Request) -> web.Response:
            return web.json_response(await asyncio.to_thread(_for_editor, request.query.get("file", "")))

        # A script that only loads the nodes has no server.
        if server := getattr(PromptServer, "instance", None):
            server.routes.get("/dgpst/preview")(preview)
