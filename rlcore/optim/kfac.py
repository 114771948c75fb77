"""K-FAC: Kronecker-factored curvature (Martens and Grosse 2015; for convolutions, Grosse and Martens 2016).

A layer's Fisher matrix is taken as the Kronecker product of two small ones: the second moments of its
inputs, and of the gradients at its outputs.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlcore.core import heartbeat
from rlcore.core.protocols import State

Layer = nn.Linear | nn.Conv2d
Activations = dict[nn.Module, tuple[Tensor, Tensor]]


class KroneckerFactors:
    def __init__(self, network: nn.Module) -> None:
        self.layers = [layer for layer in network.modules() if isinstance(layer, Layer)]
        sizes = [size for layer in self.layers for size in (layer.weight[0].numel() + 1, len(layer.weight))]
        like = self.layers[0].weight.detach()
        # For each layer in turn, that of its inputs and that of its outputs.
        self._factors = [like.new_zeros(size, size) for size in sizes]
        self._vectors = [like.new_zeros(size, size) for size in sizes]
        self._values = [like.new_zeros(size) for size in sizes]
        self.count = 0

    @contextmanager
    def record_activations(self) -> Iterator[Activations]:
        """Each layer's input and output."""
        activations: Activations = {}

        def record(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
            activations[layer] = inputs[0].detach(), output

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_hook(record))
            yield activations

    def update(self, activations: Activations, log_likelihood: Tensor, decay: float) -> None:
        """`log_likelihood` sums over rows, for outcomes sampled from the network's own distribution."""
        outputs = [activations[layer][1] for layer in self.layers]
        gradients = torch.autograd.grad(log_likelihood, outputs, retain_graph=True)
        self.count += 1
        # A plain mean at first, so that the start from zero leaves no trace.
        rate = max(1 - decay, 1 / self.count)
        for index, (layer, gradient) in enumerate(zip(self.layers, gradients, strict=True)):
            inputs, gradient_rows = (
                _rows(layer, activations[layer][0]),
                gradient.movedim(1, -1).flatten(0, -2),
            )
            self._factors[2 * index].lerp_(inputs.T @ inputs / len(inputs), rate)
            self._factors[2 * index + 1].lerp_(gradient_rows.T @ gradient_rows / len(gradient), rate)

    def decompose(self) -> None:
        for factor, values, vectors in zip(self._factors, self._values, self._vectors, strict=True):
            heartbeat.beat()
            # Dead units make these matrices too singular for floats. NaN is for the loop to report.
            matrix = factor.double().nan_to_num(0, 0, 0)
            try:
                eigenvalues, eigenvectors = torch.linalg.eigh(matrix)
            except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
                # Even doubles can fail on a great many zero eigenvalues. Of such a matrix, this is the same.
                eigenvectors, eigenvalues, _ = torch.linalg.svd(matrix)
            values.copy_(eigenvalues.clamp(min=0))
            vectors.copy_(eigenvectors)

    def solve(self, gradients: list[Tensor], damping: float) -> list[Tensor]:
        """The natural gradient, from that of each layer's weight and bias in turn."""
        natural = []
        for index in range(0, len(gradients), 2):
            weight, bias = gradients[index : index + 2]
            inputs, outputs = self._vectors[index : index + 2]
            rotated = outputs.T @ torch.cat([weight.flatten(1), bias[:, None]], dim=1) @ inputs
            curvature = self._values[index + 1][:, None] * self._values[index] + damping
            solved = outputs @ (rotated / curvature) @ inputs.T
            natural += [solved[:, :-1].reshape(weight.shape), solved[:, -1]]
        return natural

    def state_dict(self) -> State:
        return {"count": self.count, "tensors": [*self._factors, *self._vectors, *self._values]}

    def load_state_dict(self, state: State) -> None:
        self.count = state["count"]
        for tensor, saved in zip(
            [*self._factors, *self._vectors, *self._values], state["tensors"], strict=True
        ):
            tensor.copy_(saved)


def _rows(layer: Layer, inputs: Tensor) -> Tensor:
    """An input row for each product with the weights, with a 1 for the bias."""
    if isinstance(layer, nn.Conv2d):
        assert isinstance(layer.padding, tuple)
        patches = functional.unfold(inputs, layer.kernel_size, padding=layer.padding, stride=layer.stride)
        inputs = patches.transpose(1, 2).flatten(0, 1)
    return functional.pad(inputs, (0, 1), value=1.0)
