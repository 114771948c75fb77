"""A stand-in for CUDA. The arithmetic stays on the CPU, under CUDA's rules for devices and for graphs.

It says nothing of streams, cuDNN, the allocator, deterministic kernels or the GPU's own generator.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlcore.optim import compiler

DEVICE = torch.device("cuda", 0)
MEMORY = 16 * 2**30
# They take tensors from both sides.
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}
NEEDS_THE_HOST = {"numpy", "__array__"}
WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "masked_select"}


class DeviceError(RuntimeError):
    """CUDA would have refused this."""


def _storage(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def on_device(tensor):
    return getattr(_storage(tensor), "is_simulated", False)


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _tagged(result):
    for tensor in _tensors(result):
        _storage(tensor).is_simulated = True
    return result


def _is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


class _Device(TorchFunctionMode):
    is_capturing = is_tracing = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if self.is_tracing:
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            if not on_device(args[0]):
                return function(*args)
            return {"device": DEVICE, "is_cuda": True, "is_cpu": False}[function.__self__.__name__]
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        kwargs.pop("pin_memory", None)
        inputs = _tensors((args, kwargs))
        if (device := kwargs.get("device")) is not None:
            if name in ("tensor", "as_tensor", "asarray") and not any(map(on_device, inputs)):
                self._refuse_in_graph("A copy from the host")
            result = function(*args, **kwargs | {"device": "cpu"})
            return self._copy_to(result, _is_cuda(device))
        if not any(map(on_device, inputs)):
            return function(*args, **kwargs)
        self._check(name, args, kwargs)
        result = function(*args, **kwargs)
        return result if name in MAY_MIX else _tagged(result)

    def _move(self, name, tensor, *args, **kwargs):
        if name in ("cuda", "cpu"):
            return self._transfer(tensor, name == "cuda")
        if args and isinstance(args[0], Tensor):
            dtype, to_device = args[0].dtype, on_device(args[0])
        else:
            copy = kwargs.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            to_device = on_device(tensor) if device is None else _is_cuda(device)
            dtype = dtype or tensor.dtype
            tensor = self._keeping_device(tensor, tensor.clone()) if copy else tensor
        return self._transfer(self._keeping_device(tensor, tensor.to(dtype)), to_device)

    def _keeping_device(self, source, result):
        return _tagged(result) if on_device(source) else result

    def _transfer(self, tensor, to_device):
        if on_device(tensor) != to_device:
            self._refuse_in_graph("A copy between the host and the device")
        return self._copy_to(tensor, to_device)

    def _copy_to(self, tensor, to_device):
        if on_device(tensor) == to_device:
            return tensor
        copy = tensor.detach().clone().requires_grad_() if tensor.is_leaf and tensor.requires_grad else None
        copy = tensor.clone() if copy is None or isinstance(tensor, torch.nn.Parameter) else copy
        return _tagged(copy) if to_device else copy

    def _check(self, name, args, kwargs):
        if name in NEEDS_THE_HOST:
            raise DeviceError("A tensor on the device cannot become a NumPy array.")
        if name in WAITS:
            self._refuse_in_graph(name)
        if kwargs.get("generator") is not None:
            raise DeviceError(f"{name} got a generator of the CPU for a tensor on the device.")
        operands = tree_leaves((args, kwargs))
        if name in ("__getitem__", "__setitem__") and on_device(args[0]):
            # Indices may be on the host, and are then copied.
            operands = [args[0], *args[2:]] if any(map(_is_array, tree_leaves(args[1]))) else []
            if any(map(_is_host_array, tree_leaves(args[1:]))):
                self._refuse_in_graph("A copy from the host")
        elif (name == "__setitem__" and not any(map(on_device, _tensors(args[1])))) or name == "copy_":
            if not all(map(on_device, _tensors(args))):
                self._refuse_in_graph("A copy between the host and the device")
            return
        if name not in MAY_MIX and any(map(_is_host_array, operands)):
            raise DeviceError(f"{name} got tensors on both the host and the device.")

    def _refuse_in_graph(self, what):
        if self.is_capturing:
            raise DeviceError(f"{what} is not permitted while a graph is being captured.")


def _is_array(value):
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


def _is_host_array(value):
    """A single number on the host may be an operand."""
    return _is_array(value) and not (isinstance(value, Tensor) and on_device(value))


class _Graph(TorchDispatchMode):
    """Replays operations on the very tensors of the capture, so whatever Python computed then is frozen."""

    def __init__(self):
        super().__init__()
        self._calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
            # Aliases, since a tensor's own shape may be changed in place later.
            frozen = torch.utils._pytree.tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
            self._calls.append((operation, *frozen))
        return result

    def replay(self):
        with torch.no_grad(), torch._C.DisableTorchFunction():
            for operation, args, kwargs, result in self._calls:
                for old, new in zip(_tensors(result), _tensors(operation(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


@contextmanager
def simulated_gpu():
    device = _Device()

    @contextmanager
    def capture(graph, **_):
        with graph, mock.patch.object(device, "is_capturing", True):
            yield

    def describe_trace(*arguments, real=compiler.describe_trace):
        # Its tensors are fakes, which have no storage to tag.
        with mock.patch.object(device, "is_tracing", True):
            return real(*arguments)

    stream = SimpleNamespace(wait_stream=lambda _: None)
    replacements = {
        "is_available": lambda: True,
        "get_device_name": lambda *_: "Simulated GPU",
        "get_device_properties": lambda _: SimpleNamespace(name="Simulated GPU", total_memory=MEMORY),
        "mem_get_info": lambda: (MEMORY, MEMORY),
        "default_generators": (torch.default_generator,),
        "is_current_stream_capturing": lambda: device.is_capturing,
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "stream": lambda _: nullcontext(),
        "CUDAGraph": _Graph,
        "graph": capture,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **replacements))
        stack.enter_context(mock.patch.object(compiler, "describe_trace", describe_trace))
        stack.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
        stack.enter_context(device)
        yield
