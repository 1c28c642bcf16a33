"""The ComfyUI side of the pack. Nodes convert, call `dgpst` and wrap the result."""

from comfy_api.latest import ComfyExtension, io

from .guidance import HaarControlNetApply, StyleAdapter
from .host.folders import install_examples, register_model_folders
from .host.previews import add_route
from .host.wiring import watch_queue
from .instant import Finish, InstantTransfer
from .internal import AddGuard, KeepResume
from .latent import DDIMInverse, LatentInit
from .loaders import WeightsLoader
from .looks import LoadLook, MakeLook, SaveCube, SaveLook
from .portrait import LoadPortrait
from .regions import PortraitRegions
from .shoot import InstantFolder
from .sizing import SmallFaces, WorkingSize
from .speed import Speed
from .video import InstantVideo, VideoFrame
from .warp import SemanticWarp


class DGPSTExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_model_folders()
        install_examples()
        add_route()
        watch_queue()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            LoadPortrait,
            InstantTransfer,
            InstantFolder,
            InstantVideo,
            VideoFrame,
            MakeLook,
            SaveLook,
            LoadLook,
            SaveCube,
            PortraitRegions,
            Finish,
            WeightsLoader,
            Speed,
            SmallFaces,
            WorkingSize,
            SemanticWarp,
            HaarControlNetApply,
            StyleAdapter,
            DDIMInverse,
            LatentInit,
            KeepResume,
            AddGuard,
        ]
