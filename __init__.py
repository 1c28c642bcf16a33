"""DGPST for ComfyUI: the entry point that ComfyUI looks for in `custom_nodes`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from comfy_api.latest import ComfyExtension

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> "ComfyExtension":
    # Imported here so that tools can read this file without ComfyUI.
    from .nodes import DGPSTExtension

    return DGPSTExtension()
