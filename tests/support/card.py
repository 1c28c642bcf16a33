"""A pretend graphics card. It is no measure of a real one: it has none of its kernels, memory or timing.

Tensors stay in the CPU's memory, and a flag on their storage says that they are on the card. They then report the
card as their device, and PyTorch's calls refuse what the card's would.
"""

import math
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class Make:
    name: str
    capability: tuple[int, int] = (0, 0)
    architecture: str | None = None
    """AMD's."""
    type: str = "cuda"


RTX_3060 = Make("NVIDIA GeForce RTX 3060", (8, 6))
GTX_1660 = Make("NVIDIA GeForce GTX 1660 SUPER", (7, 5))
RX_6800 = Make("AMD Radeon RX 6800", (10, 3), "gfx1030")
OLD_MAC = Make("Apple M1, on torch 2.5", type="mps")
REAL = Make("The card that is in this machine")

_ANYWHERE = {"__set__", "__repr__", "__format__", "_parse_to", "_has_compatible_shallow_copy_type", "is_set_to"}
_SHAPED_LIKE = {"expand_as", "view_as", "reshape_as"}
_MOVES = {"to", "cpu", "cuda", "type_as"}
_FROM_PYTHON = {"tensor", "new_tensor", "as_tensor"}
_WAITS = {"item", "tolist", "nonzero", "unique", "equal", "__bool__", "__float__", "__int__", "__index__"}
_ELEMENTWISE = {"add", "sub", "mul", "div", "true_divide", "pow", "where", "lerp", "maximum", "minimum", "fill"}
_ELEMENTWISE |= {"lt", "gt", "le", "ge", "eq", "ne"}
_PRODUCTS = {"linear", "conv2d", "scaled_dot_product_attention", "matmul", "bmm", "baddbmm"}
_storage = torch._C.TensorBase.untyped_storage


class CardError(RuntimeError):
    """What a real card would refuse."""


def tensors_in(value):
    found, values = [], [value]
    for inner in values:
        if isinstance(inner, (list, tuple, dict)):
            values += inner.values() if isinstance(inner, dict) else inner
        elif isinstance(inner, Tensor) and not inner.is_meta:
            found.append(inner)
    return found


def _is_on(tensor):
    return getattr(_storage(tensor), "on_card", False)


class Card(TorchFunctionMode):
    """`plugged_in` of card_driver.py makes one that PyTorch also finds."""

    def __init__(self, make):
        super().__init__()
        self.make, self.device = make, torch.device(make.type, 0)
        self.products = Counter()
        """How many weights of layers and matrix products have been used on the card, by type."""
        self.waits = Counter()
        """How often the CPU has had to wait for the card, by cause. Each copy between them is one."""
        self.capture = None
        """The CUDA graph that is being recorded."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(func, args[0])
        if func is torch.device and args and isinstance(args[0], int):
            return self.device
        if name in _ANYWHERE or name in _SHAPED_LIKE:
            return func(*args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name in _MOVES:
            return self._moved(name, *args, **kwargs)
        given = tensors_in((args, kwargs))
        on_card = [tensor for tensor in given if _is_on(tensor)]
        if on_card:
            self._check_devices(name, args, [tensor for tensor in given if not _is_on(tensor)])
            self._check_kernel(name, args, kwargs, on_card)
        there = _is_on(args[0]) if name == "__getitem__" else bool(on_card)
        if kwargs.get("device") is not None and (there := self._is_card(kwargs["device"])):
            kwargs["device"] = "cpu"
        if not there:
            return func(*args, **kwargs)
        if name in _WAITS or name in _FROM_PYTHON:
            self._wait(name)
        if name in ("__getitem__", "__setitem__") and _index_waits(args[1]):
            self._wait("an index that is a mask, a lone number on the card, or not on the card")
        if name in _PRODUCTS:
            self.products[on_card[0].dtype] += on_card[:2][-1].numel()
            func = _summing_in_fp32(func) if all(tensor.dtype == torch.float16 for tensor in given) else func
        return self._launch(func, args, kwargs, given)

    def _is_card(self, device):
        return isinstance(device, int) or torch.device(device).type == self.device.type

    def _attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name in ("device", "is_cpu", f"is_{self.device.type}") and _is_on(tensor):
            return self.device if name == "device" else name != "is_cpu"
        return getter(tensor)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            there, dtype, layout = _is_on(args[0]), args[0].dtype, None
        elif name == "to":
            device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
            if tensor.is_meta or (device and device.type == "meta"):
                return tensor.to(*args, **kwargs)
            there = _is_on(tensor) if device is None else self._is_card(device)
        else:
            there, dtype, layout = name == "cuda", None, None
        if crosses := there != _is_on(tensor):
            self._wait("a copy between the CPU and the card")
        options = {"dtype": dtype or tensor.dtype, "copy": copy or crosses}
        options["memory_format"] = layout or torch.preserve_format
        return self._launch(Tensor.to, (tensor,), options, [tensor]) if there else tensor.to(**options)

    def _launch(self, func, args, kwargs, given):
        result = func(*args, **kwargs)
        for tensor in tensors_in(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise CardError("MPS has no float64")
            if not any(_storage(tensor) is _storage(other) for other in given):
                _storage(tensor).on_card = True
        if self.capture:
            self.capture.add(func, args, kwargs, result)
        return result

    def _wait(self, cause):
        self.waits[cause] += 1
        if self.capture:
            self.capture.spoilt = True
            raise CardError(f"{cause} is not permitted when the stream is capturing")

    def _check_devices(self, name, args, on_cpu):
        """A CPU tensor may be a lone number in arithmetic, an index, or one side of a plain copy."""
        if name == "__getitem__":
            on_cpu = [] if _is_on(args[0]) or not any(t.ndim for t in tensors_in(args[1])) else [args[0]]
        elif name in ("copy_", "__setitem__"):
            sides = [side for side in (args[0], args[-1]) if isinstance(side, Tensor) and not _is_on(side)]
            on_cpu = [side for side in sides if side.ndim] if name != "copy_" and _gathers(args[1]) else []
            if any(side.ndim for side in sides):
                self._wait("a copy between the CPU and the card")
        elif name.rstrip("_") in _ELEMENTWISE or name.startswith("__"):
            in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
            on_cpu = [tensor for tensor in on_cpu if tensor.ndim or (in_place and tensor is args[0])]
        if on_cpu:
            raise CardError(f"{name} expected all tensors on the same device, but found {self.device} and cpu")

    def _check_kernel(self, name, args, kwargs, on_card):
        if name in ("numpy", "__array__"):
            raise CardError(f"can't convert a {self.device} tensor to numpy")
        mixed = name in ("layer_norm", "group_norm") and len({tensor.dtype for tensor in on_card}) > 1
        if mixed and not torch.is_autocast_enabled("cpu"):
            raise CardError(f"{name} expected its input and its weights in one type")
        if name == "interpolate":
            self._check_resize(args[0], **kwargs)

    def _check_resize(self, image, size, mode, antialias, **_):
        if self.device.type == "mps" and (antialias or mode == "bicubic"):
            raise CardError("this resize is not implemented for the MPS device")
        if antialias:
            # As upsample_gen2d_aa_out_cuda_template counts its shared memory, for a block of one row.
            warp, shared = (64, 64 << 10) if self.make.architecture else (32, 48 << 10)
            reach = {"bilinear": 1, "bicubic": 2}[mode]
            down, across = (
                1 + 2 * math.ceil(reach * max(1, a / b)) for a, b in zip(image.shape[2:], size, strict=True)
            )
            if (across * warp + down * (warp + 1)) * image.element_size() > shared:
                raise CardError("too much shared memory required")


def _gathers(index):
    return any(isinstance(part, Tensor | list) for part in (index if isinstance(index, tuple) else (index,)))


def _index_waits(index):
    return any(
        isinstance(part, list)
        or (isinstance(part, Tensor) and (part.dtype == torch.bool or _is_on(part) != bool(part.ndim)))
        for part in (index if isinstance(index, tuple) else (index,))
    )


def _summing_in_fp32(func):
    """As a card does. A CPU's own fp16 products are many times slower."""

    def widened(value):
        return value.float() if isinstance(value, Tensor) else value

    return lambda *args, **kwargs: func(*map(widened, args), **{k: widened(v) for k, v in kwargs.items()}).half()
