"""Inference outside the gradient step, where a call into torch costs more than the arithmetic."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from rlcore.core.protocols import Array
from rlcore.nn.masks import DropMask
from rlcore.nn.networks import predict

# Beyond this the arithmetic is what costs, and torch can share it between threads.
MAX_NUMPY_MULTIPLICATIONS = 2**25
# A larger batch goes in pieces, whose activations stay in the CPU's cache.
MIN_PIECE_ROWS, MAX_PIECE_ROWS, PIECE_NUMBERS = 32, 512, 2**20
# From here on torch's sigmoid repays the further calls.
MANY_VALUES = 2**13


def _tanh(values: Array) -> list[Callable[[], object]]:
    if values.size < MANY_VALUES:
        return [partial(np.tanh, values, values)]
    double = partial(np.add, values, values, values)
    return [
        double,
        torch.from_numpy(values).sigmoid_,
        double,
        partial(np.subtract, values, np.float32(1), values),
    ]


_IN_PLACE: dict[type, Callable[[Array], list[Callable[[], object]]]] = {
    nn.Tanh: _tanh,
    nn.ReLU: lambda values: [partial(np.maximum, values, np.zeros((), np.float32), out=values)],
}


class Predictor:
    """A stack of linear layers on a CPU runs in NumPy, on views of its weights. All else runs in torch.

    The views are taken at the first call, so make the network's gradient step before that.
    """

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self._network, self._device = network, device
        layers = list(network) if type(network) is nn.Sequential and device.type == "cpu" else []
        plain = all(
            type(layer) in (*_IN_PLACE, DropMask) or (type(layer) is nn.Linear and layer.bias is not None)
            for layer in layers
        )
        self._layers = layers if plain else []
        self._weights = sum(parameter.numel() for parameter in network.parameters())
        self._programs: dict[tuple[int, ...], tuple[Array, list[Callable[[], object]], Array]] = {}

    def __call__(self, inputs: Array) -> Array:
        if len(inputs) > MIN_PIECE_ROWS and len(inputs) > (rows := self._piece_rows(inputs)):
            return np.concatenate(
                [self(inputs[start : start + rows]) for start in range(0, len(inputs), rows)]
            )
        if not self._layers or len(inputs) * self._weights > MAX_NUMPY_MULTIPLICATIONS:
            return predict(self._network, inputs, self._device)
        if inputs.shape not in self._programs:
            self._programs[inputs.shape] = self._program(inputs.shape)
        input_buffer, operations, output = self._programs[inputs.shape]
        input_buffer[...] = inputs
        for operation in operations:
            operation()
        return output.copy()

    def _piece_rows(self, inputs: Array) -> int:
        rows = min(max(PIECE_NUMBERS // inputs[0].size, MIN_PIECE_ROWS), MAX_PIECE_ROWS)
        return rows if self._device.type == "cpu" else len(inputs)

    def _program(self, shape: tuple[int, ...]) -> tuple[Array, list[Callable[[], object]], Array]:
        # Torch aligns its memory the same way in every process, so a resumed run rounds the same way.
        input_buffer = values = torch.empty(shape).numpy()
        operations: list[Callable[[], object]] = []
        for layer in self._layers:
            if isinstance(layer, nn.Linear):
                weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
                output = torch.empty((*shape[:-1], len(bias))).numpy()
                operations += [
                    # The method, since the function first looks for other kinds of array.
                    partial(values.dot, weight.T, output),
                    partial(np.add, output, bias[None], output),
                ]
                values = output
            elif isinstance(layer, DropMask):
                output = torch.empty((*shape[:-1], layer.features)).numpy()
                operations.append(partial(np.copyto, output, values[..., : layer.features]))
                values = output
            else:
                operations += _IN_PLACE[type(layer)](values)
        return input_buffer, operations, values
