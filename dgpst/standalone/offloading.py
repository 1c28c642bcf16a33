"""Networks that seldom run hold no weights between calls: accelerate fetches each layer's as it is needed."""

from pathlib import Path
from typing import Any

import torch
from accelerate import cpu_offload
from accelerate.utils import OffloadedWeightsLoader
from torch import nn


def leave_in_file(network: nn.Module, file: Path, prefix: str) -> None:
    """For a CPU. The safetensors `file` has the network's tensors under `prefix`."""
    index = {name: {"safetensors_file": file.absolute(), "weight_name": prefix + name} for name in network.state_dict()}
    weights: Any = OffloadedWeightsLoader(index=index)
    cpu_offload(network, torch.device("cpu"), state_dict=weights)


def leave_off_card(network: nn.Module, device: torch.device) -> None:
    """For a GPU, which copies fastest from pinned memory."""
    cpu_offload(network, device, state_dict={name: t.pin_memory() for name, t in network.state_dict().items()})
