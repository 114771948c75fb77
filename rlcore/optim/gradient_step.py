"""One gradient step: loss, gradients, clipping and the optimizer, run eagerly or as one compiled call."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rlcore.core import heartbeat
from rlcore.core.protocols import Array, State
from rlcore.nn.parameters import parameters_to_vector
from rlcore.optim import cuda
from rlcore.optim.compiler import compile_function
from rlcore.optim.packed_inputs import PackedInputs, Value

LossAndMetrics = tuple[Tensor, dict[str, Tensor]]
Loss = Callable[..., LossAndMetrics]
"""Takes tensors by keyword, and returns the loss and scalar metrics. It may not branch on their values.

Under `PRIORITY` it may give an error for each row, which `GradientStep.priorities` then returns.
"""

PRIORITY = "priority"
# RMSProp is Adam with no momentum and no bias correction.
BETAS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99)}
# The moments of a dead unit decay into subnormal numbers, on which some CPUs are many times slower.
# One that is flushed to zero in time falls no further than 1e-25 * 0.9**128, which is still normal.
NEGLIGIBLE_MOMENT = 1e-25
FLUSH_EVERY = 128


class _LossModule(nn.Module):
    """Lets `functional_call` swap the tensors of the networks that a loss closes over."""

    def __init__(self, networks: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.networks, self.loss = networks, loss

    def forward(self, **inputs: Tensor) -> LossAndMetrics:
        return self.loss(**inputs)


class GradientStep:
    """Trains `trained`, a part of `networks`, on a loss that may read all of `networks`.

    All that a loss takes is an input, coefficients included, so that a changed value compiles nothing.
    """

    def __init__(
        self,
        networks: nn.Module,
        trained: nn.Module,
        loss: Loss,
        compiled: bool,
        epsilon: float,
        optimizer: str = "adam",
        keep_bytes: bool = False,
    ) -> None:
        """Inputs become float32. With `keep_bytes`, uint8 ones stay so, for the encoder to convert."""
        self._keep_bytes = keep_bytes
        self._loss_module = _LossModule(networks, loss)
        self._compiled, self._epsilon = compiled, epsilon
        self._betas, self._bias_correction = BETAS[optimizer], optimizer == "adam"
        self._parameters = list(trained.parameters())
        self._flat = parameters_to_vector(self._parameters)
        for parameter, view in zip(self._parameters, self._unflatten(self._flat), strict=True):
            parameter.data = view
        self._exp_avg, self._exp_avg_sq = torch.zeros_like(self._flat), torch.zeros_like(self._flat)
        self.count = 0
        """Steps taken."""
        self._variants: dict[tuple[Any, ...], tuple[PackedInputs, Callable[[], object]]] = {}
        self._metric_names: list[str] = []
        self._totals, self._priorities = self._flat.new_zeros(0), self._flat.new_zeros(0)
        self._steps_in_totals = 0

    def __call__(self, learning_rate: float, max_grad_norm: float = 0.0, **inputs: Value) -> None:
        """Takes one step. A `max_grad_norm` of 0 clips nothing."""
        self.count += 1
        heartbeat.beat()
        values = (
            learning_rate / (1 - self._betas[0] ** self.count),
            math.sqrt(1 - self._betas[1] ** self.count) if self._bias_correction else 1.0,
            max_grad_norm or math.inf,
            # Whether to add to the totals or begin them.
            self._steps_in_totals,
            *inputs.values(),
        )
        signature = (*inputs, *[getattr(value, "shape", None) for value in inputs.values()])
        if signature not in self._variants:
            self._variants[signature] = self._prepare(tuple(inputs), values)
        packed, run = self._variants[signature]
        packed.load(values)
        run()
        self._steps_in_totals += 1
        if self.count % FLUSH_EVERY == 0:
            for moment in (self._exp_avg, self._exp_avg_sq):
                moment.masked_fill_(moment.abs() < NEGLIGIBLE_MOMENT, 0.0)

    def pop_metrics(self) -> dict[str, float]:
        """The loss's metrics and `grad_norm`, averaged over the steps since the last call."""
        steps, self._steps_in_totals = self._steps_in_totals, 0
        if not steps:
            return {}
        totals = zip(self._metric_names, self._totals.tolist(), strict=True)
        return {name: total / steps for name, total in totals}

    means = pop_metrics

    def priorities(self) -> Array:
        """The `PRIORITY` errors of the last step. On a GPU this waits for it."""
        return self._priorities.cpu().numpy()

    def _prepare(
        self, names: tuple[str, ...], values: Sequence[Value]
    ) -> tuple[PackedInputs, Callable[[], object]]:
        packed = PackedInputs(values, self._flat.device, self._keep_bytes)
        packed.load(values)
        scalars, inputs = _split_inputs(names, packed.split(packed.tensors))
        if not self._metric_names:
            with torch.no_grad():
                metrics = self._loss_module.loss(**inputs)[1]
            if PRIORITY in metrics and metrics[PRIORITY].ndim:
                self._priorities = torch.zeros_like(metrics.pop(PRIORITY))
            self._metric_names = [*metrics, "grad_norm"]
            self._totals = self._flat.new_zeros(len(self._metric_names))
        mutated = [self._flat, self._exp_avg, self._exp_avg_sq, self._totals]
        mutated += [self._priorities] if len(self._priorities) else []

        def eager() -> None:
            loss, metrics = self._loss_module.loss(**inputs)
            gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
            with torch.no_grad():
                self._apply(gradients, metrics, scalars, mutated)

        if not self._compiled:
            return packed, eager
        if self._flat.is_cuda:
            return packed, cuda.as_graph(eager, mutated)
        return packed, self._compile(names, packed, mutated)

    def _compile(
        self, names: tuple[str, ...], packed: PackedInputs, mutated: list[Tensor]
    ) -> Callable[[], object]:
        named = dict(self._loss_module.named_parameters()) | dict(self._loss_module.named_buffers())
        name_of = {id(tensor): name for name, tensor in named.items()}
        trained = [name_of[id(parameter)] for parameter in self._parameters]
        others = {name: tensor.detach() for name, tensor in named.items() if name not in trained}

        def step(*tensors: Tensor) -> list[Tensor]:
            values, rest = tensors[: len(packed.tensors)], tensors[len(packed.tensors) :]
            scalars, inputs = _split_inputs(names, packed.split(values))
            read = dict(zip(others, rest[len(mutated) :], strict=True))

            def loss(parameters: list[Tensor]) -> Any:
                swapped = read | dict(zip(trained, parameters, strict=True))
                return torch.func.functional_call(self._loss_module, swapped, (), inputs)

            gradients, metrics = torch.func.grad(loss, has_aux=True)(self._unflatten(rest[0]))
            self._apply(gradients, metrics, scalars, rest[: len(mutated)])
            return []

        arguments = [*packed.tensors, *mutated, *others.values()]
        return partial(compile_function(step, arguments), *arguments)

    def _apply(
        self, gradients: Any, metrics: dict[str, Tensor], scalars: list[Tensor], mutated: Sequence[Tensor]
    ) -> None:
        step_size, bias_correction, max_norm, steps_in_totals = scalars
        flat, exp_avg, exp_avg_sq, totals, *priorities = mutated
        for buffer in priorities:
            buffer.copy_(metrics.pop(PRIORITY))
        gradient = torch.cat([part.flatten() for part in gradients])
        norm = torch.linalg.vector_norm(gradient)
        # Before the weights change, since a metric may be a view of one.
        totals.copy_(torch.where(steps_in_totals > 0, totals, 0.0) + torch.stack([*metrics.values(), norm]))
        gradient = gradient * (max_norm / (norm + 1e-6)).clamp(max=1.0)
        exp_avg.lerp_(gradient, 1 - self._betas[0])
        exp_avg_sq.lerp_(gradient.square(), 1 - self._betas[1])
        flat.sub_(step_size * exp_avg / (exp_avg_sq.sqrt() / bias_correction + self._epsilon))

    def _unflatten(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self._parameters])
        return [
            piece.view(parameter.shape) for piece, parameter in zip(pieces, self._parameters, strict=True)
        ]

    def state_dict(self) -> State:
        return {"count": self.count, "mean": self._exp_avg, "square": self._exp_avg_sq}

    def load_state_dict(self, state: State) -> None:
        self.count = state["count"]
        self._exp_avg.copy_(state["mean"])
        self._exp_avg_sq.copy_(state["square"])


def _split_inputs(names: tuple[str, ...], parts: list[Tensor]) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The optimizer's own scalars, and the inputs of the loss."""
    scalars = len(parts) - len(names)
    return parts[:scalars], dict(zip(names, parts[scalars:], strict=True))
