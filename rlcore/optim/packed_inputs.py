"""Many small inputs in one tensor, since a compiled call and an upload each pay per tensor."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlcore.core.protocols import Array
from rlcore.optim.cuda import upload

Value = Array | Tensor | float

# 64 bytes. Matmuls round differently at other alignments.
ALIGNMENT = 16


class PackedInputs:
    """Buffers for values of these shapes. Tensors among them are on the device already.

    All become float32 in one buffer. With `keep_bytes`, each uint8 value has a buffer of its own instead.
    """

    def __init__(self, values: Sequence[Value], device: torch.device, keep_bytes: bool = False) -> None:
        self._shapes = [getattr(value, "shape", ()) for value in values]
        self._bytes = [index for index, value in enumerate(values) if keep_bytes and _is_bytes(value)]
        packed = [index for index in range(len(values)) if index not in self._bytes]
        self._direct = [index for index in packed if isinstance(values[index], Tensor)]
        staged = [index for index in packed if index not in self._direct]
        self._starts, size = [0] * len(values), 0
        for index in staged + self._direct:
            self._starts[index] = size
            size += math.ceil(math.prod(self._shapes[index]) / ALIGNMENT) * ALIGNMENT
        self.tensors = [torch.zeros(size, device=device)]
        self.tensors += [
            torch.zeros(self._shapes[index], dtype=torch.uint8, device=device) for index in self._bytes
        ]
        self._parts = self.split(self.tensors)
        host = self.tensors[0] if device.type == "cpu" else torch.zeros(size)
        self._views = [(index, self.split([host, *self.tensors[1:]])[index].numpy()) for index in staged]
        staged_size = self._starts[self._direct[0]] if self._direct else size
        self._staged = None if device.type == "cpu" else host[:staged_size].numpy()

    def split(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The values within buffers like `self.tensors`."""
        floats, own = tensors[0], dict(zip(self._bytes, tensors[1:], strict=True))
        return [
            own[index] if index in own else floats[start : start + math.prod(shape)].view(shape)
            for index, (start, shape) in enumerate(zip(self._starts, self._shapes, strict=True))
        ]

    def load(self, values: Sequence[Value]) -> None:
        for index, view in self._views:
            view[...] = values[index]
        if self._staged is not None:
            self.tensors[0][: len(self._staged)] = upload(self._staged, self.tensors[0].device)
        for index in self._direct:
            self._parts[index][...] = values[index]  # type: ignore[assignment]
        for index in self._bytes:
            part, value = self._parts[index], values[index]
            if isinstance(value, np.ndarray):
                value = torch.from_numpy(value) if part.is_cpu else upload(value, part.device)
            part[...] = value


def _is_bytes(value: Value) -> bool:
    return value.dtype == torch.uint8 if isinstance(value, Tensor) else np.result_type(value) == np.uint8
