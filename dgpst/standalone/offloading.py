"""Networks that seldom run hold no weights between calls: accelerate fetches each layer's as it is needed."""

from pathlib import Path

import torch
from accelerate import cpu_offload
from torch import Tensor, nn

from ..models.weights import read_converted


class _InFile(dict[str, Tensor]):
    """Holds the tensors of one block at a time: to open the file for each would take a third longer."""

    def __init__(self, file: Path, prefix: str, dtype: torch.dtype) -> None:
        super().__init__()
        self._file, self._prefix, self._dtype = file.absolute(), prefix, dtype

    def __missing__(self, name: str) -> Tensor:
        self.clear()
        block = ".".join(name.split(".")[:-1][:3])
        read = read_converted(self._file, f"{self._prefix}{block}.", self._dtype)
        self.update({key.removeprefix(self._prefix): tensor for key, tensor in read.items()})
        return read[self._prefix + name]


def leave_in_file(network: nn.Module, file: Path, prefix: str, dtype: torch.dtype) -> None:
    """For a CPU, to compute in `dtype`. The safetensors `file` has the network's tensors under `prefix`."""
    cpu_offload(network, torch.device("cpu"), state_dict=_InFile(file, prefix, dtype))
    nn.Module.to(network, dtype)


def leave_off_card(network: nn.Module, device: torch.device) -> None:
    """For a GPU, which copies fastest from pinned memory."""
    cpu_offload(network, device, state_dict={name: t.pin_memory() for name, t in network.state_dict().items()})
