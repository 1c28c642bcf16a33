"""A custom node that adds the narrow stand-ins' sizes to those that ComfyUI's loaders know.

ComfyUI's own classes are built and run as ever, and files of any other size load as before.
"""

import json
from pathlib import Path

import comfy.clip_vision
import comfy.model_detection
import comfy.sd
import comfy.supported_models
import torch

NODE_CLASS_MAPPINGS = {}
WIDTH = 32


def _config(name, **changes):
    return json.loads(Path(comfy.sd.__file__).with_name(name).read_text()) | changes


class NarrowSD15(comfy.supported_models.SD15):
    unet_config = comfy.supported_models.SD15.unet_config | {"model_channels": WIDTH}

    def clip_target(self, state_dict=None):
        target, sizes = (
            super().clip_target(),
            {"clip_l_model_config": {"num_hidden_layers": 1, "intermediate_size": 96}},
        )
        target.clip = lambda model_options, build=target.clip, **rest: build(
            model_options=model_options | sizes, **rest
        )
        return target


def _vae(self, sd=None, *arguments, build=comfy.sd.VAE.__init__, **options):
    if len(sd.get("encoder.conv_in.weight", ())) == WIDTH:
        sizes = {"ch": WIDTH, "ch_mult": [1] * 4, "z_channels": 4, "in_channels": 3, "out_ch": 3, "resolution": 256}
        sizes |= {"double_z": True, "num_res_blocks": 2, "attn_resolutions": []}
        options["config"] = {"params": {"ddconfig": sizes, "embed_dim": 4}}
    build(self, sd, *arguments, **options)


def _clip_vision(sd, *arguments, load=comfy.clip_vision.load_clipvision_from_sd, **options):
    if len(sd.get("vision_model.embeddings.class_embedding", ())) != 128:
        return load(sd, *arguments, **options)
    config = _config("clip_vision_config_h.json", num_hidden_layers=3, hidden_size=128, intermediate_size=512)
    model = comfy.clip_vision.ClipVisionModel(config)
    assert not model.load_sd(sd).missing_keys
    return model


def _controlnet(sd, *arguments, detect=comfy.model_detection.unet_config_from_diffusers_unet, **options):
    if len(sd.get("conv_in.weight", ())) != WIDTH:
        return detect(sd, *arguments, **options)
    return detect(sd | {"conv_in.weight": torch.empty(320, 4)}, *arguments, **options) | {"model_channels": WIDTH}


comfy.supported_models.models.append(NarrowSD15)
comfy.sd.VAE.__init__ = _vae
comfy.clip_vision.load_clipvision_from_sd = _clip_vision
comfy.model_detection.unet_config_from_diffusers_unet = _controlnet
