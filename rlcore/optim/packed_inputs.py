"""Many small inputs in one tensor, since a compiled call and an upload each pay per tensor."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rlcore.core.protocols import Array
from rlcore.optim.cuda import upload

Value = Array | Tensor | float

# 64 bytes. Matmuls round differently at other alignments.
ALIGNMENT = 16


class PackedInputs:
    """A float32 buffer for values of these shapes. Tensors among them are on the device already."""

    def __init__(self, values: Sequence[Value], device: torch.device) -> None:
        self._shapes = [getattr(value, "shape", ()) for value in values]
        self._direct = [index for index, value in enumerate(values) if isinstance(value, Tensor)]
        staged = [index for index in range(len(values)) if index not in self._direct]
        self._starts, size = [0] * len(values), 0
        for index in staged + self._direct:
            self._starts[index] = size
            size += math.ceil(math.prod(self._shapes[index]) / ALIGNMENT) * ALIGNMENT
        self.tensor = torch.zeros(size, device=device)
        self._parts = self.split(self.tensor)
        host = self.tensor if self.tensor.is_cpu else torch.zeros(size)
        self._views = [(index, self.split(host)[index].numpy()) for index in staged]
        staged_size = self._starts[self._direct[0]] if self._direct else size
        self._staged = None if self.tensor.is_cpu else host[:staged_size].numpy()

    def split(self, tensor: Tensor) -> list[Tensor]:
        return [
            tensor[start : start + math.prod(shape)].view(shape)
            for start, shape in zip(self._starts, self._shapes, strict=True)
        ]

    def load(self, values: Sequence[Value]) -> None:
        for index, view in self._views:
            view[...] = values[index]
        if self._staged is not None:
            self.tensor[: len(self._staged)] = upload(self._staged, self.tensor.device)
        for index in self._direct:
            self._parts[index][...] = values[index]  # type: ignore[assignment]
