"""One gradient step: loss, gradients, clipping and the optimiser, run eagerly or as one compiled call."""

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

Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]
"""Takes tensors by keyword, and gives the loss and scalars to log. It may not branch on their values.

Under `PRIORITY` it may give a figure for each row, which `GradientStep.priorities` then has.
"""

PRIORITY = "priority"
# RMSProp is Adam with no momentum and no correction for its start from zero.
BETAS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99)}
# The moments of a dead unit decay into subnormal numbers, on which some CPUs are many times slower.
# One that is swept in time falls no further than 1e-25 * 0.9**128, which is still normal.
NEGLIGIBLE_MOMENT = 1e-25
SWEEP_EVERY = 128


class _Bound(nn.Module):
    """Lets `functional_call` swap the tensors of the networks that a loss closes over."""

    def __init__(self, networks: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.networks, self.loss = networks, loss

    def forward(self, **inputs: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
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
    ) -> None:
        self._bound = _Bound(networks, loss)
        self._compiled, self._epsilon = compiled, epsilon
        self._betas, self._corrects = BETAS[optimizer], optimizer == "adam"
        self._parameters = list(trained.parameters())
        self._flat = parameters_to_vector(self._parameters)
        for parameter, view in zip(self._parameters, self._unflatten(self._flat), strict=True):
            parameter.data = view
        self._mean, self._square = torch.zeros_like(self._flat), torch.zeros_like(self._flat)
        self.count = 0
        """Steps taken."""
        self._variants: dict[tuple[Any, ...], tuple[PackedInputs, Callable[[], object]]] = {}
        self._logged_names: list[str] = []
        self._totals, self._priorities = self._flat.new_zeros(0), self._flat.new_zeros(0)
        self._steps_in_totals = 0

    def __call__(self, learning_rate: float, max_grad_norm: float = 0.0, **inputs: Value) -> None:
        """Takes one step. A `max_grad_norm` of 0 clips nothing."""
        self.count += 1
        heartbeat.beat()
        values = (
            learning_rate / (1 - self._betas[0] ** self.count),
            math.sqrt(1 - self._betas[1] ** self.count) if self._corrects else 1.0,
            max_grad_norm or math.inf,
            # Whether to add to the totals or begin them.
            self._steps_in_totals,
            *inputs.values(),
        )
        kind = (*inputs, *[getattr(value, "shape", None) for value in inputs.values()])
        if kind not in self._variants:
            self._variants[kind] = self._prepare(tuple(inputs), values)
        packed, run = self._variants[kind]
        packed.load(values)
        run()
        self._steps_in_totals += 1
        if self.count % SWEEP_EVERY == 0:
            for moment in (self._mean, self._square):
                moment.masked_fill_(moment.abs() < NEGLIGIBLE_MOMENT, 0.0)

    def means(self) -> dict[str, float]:
        """What the loss logged, and `grad_norm`, averaged over the steps since the last call."""
        steps, self._steps_in_totals = self._steps_in_totals, 0
        if not steps:
            return {}
        totals = zip(self._logged_names, self._totals.tolist(), strict=True)
        return {name: total / steps for name, total in totals}

    def priorities(self) -> Array:
        """Those of the last step. On a GPU this waits for it."""
        return self._priorities.cpu().numpy()

    def _prepare(
        self, names: tuple[str, ...], values: Sequence[Value]
    ) -> tuple[PackedInputs, Callable[[], object]]:
        packed = PackedInputs(values, self._flat.device)
        packed.load(values)
        controls, inputs = _named(names, packed.split(packed.tensor))
        if not self._logged_names:
            with torch.no_grad():
                logged = self._bound.loss(**inputs)[1]
            if PRIORITY in logged and logged[PRIORITY].ndim:
                self._priorities = torch.zeros_like(logged.pop(PRIORITY))
            self._logged_names = [*logged, "grad_norm"]
            self._totals = self._flat.new_zeros(len(self._logged_names))
        changed = [self._flat, self._mean, self._square, self._totals]
        changed += [self._priorities] if len(self._priorities) else []

        def eager() -> None:
            loss, logged = self._bound.loss(**inputs)
            gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
            with torch.no_grad():
                self._apply(gradients, logged, controls, changed)

        if not self._compiled:
            return packed, eager
        if self._flat.is_cuda:
            return packed, cuda.as_graph(eager, changed)
        return packed, self._compile(names, packed, changed)

    def _compile(
        self, names: tuple[str, ...], packed: PackedInputs, changed: list[Tensor]
    ) -> Callable[[], object]:
        named = dict(self._bound.named_parameters()) | dict(self._bound.named_buffers())
        name_of = {id(tensor): name for name, tensor in named.items()}
        trained = [name_of[id(parameter)] for parameter in self._parameters]
        others = {name: tensor.detach() for name, tensor in named.items() if name not in trained}

        def step(values: Tensor, *rest: Tensor) -> list[Tensor]:
            controls, inputs = _named(names, packed.split(values))
            read = dict(zip(others, rest[len(changed) :], strict=True))

            def loss(parameters: list[Tensor]) -> Any:
                swapped = read | dict(zip(trained, parameters, strict=True))
                return torch.func.functional_call(self._bound, swapped, (), inputs)

            gradients, logged = torch.func.grad(loss, has_aux=True)(self._unflatten(rest[0]))
            self._apply(gradients, logged, controls, rest[: len(changed)])
            return []

        arguments = [packed.tensor, *changed, *others.values()]
        return partial(compile_function(step, arguments), *arguments)

    def _apply(
        self, gradients: Any, logged: dict[str, Tensor], controls: list[Tensor], changed: Sequence[Tensor]
    ) -> None:
        step_size, square_correction, max_norm, steps_in_totals = controls
        flat, mean, square, totals, *priorities = changed
        for kept in priorities:
            kept.copy_(logged.pop(PRIORITY))
        gradient = torch.cat([part.flatten() for part in gradients])
        norm = torch.linalg.vector_norm(gradient)
        # Before the weights change, since a logged value may be a view of one.
        totals.copy_(torch.where(steps_in_totals > 0, totals, 0.0) + torch.stack([*logged.values(), norm]))
        gradient = gradient * (max_norm / (norm + 1e-6)).clamp(max=1.0)
        mean.lerp_(gradient, 1 - self._betas[0])
        square.lerp_(gradient.square(), 1 - self._betas[1])
        flat.sub_(step_size * mean / (square.sqrt() / square_correction + self._epsilon))

    def _unflatten(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self._parameters])
        return [
            piece.view(parameter.shape) for piece, parameter in zip(pieces, self._parameters, strict=True)
        ]

    def state_dict(self) -> State:
        return {"count": self.count, "mean": self._mean, "square": self._square}

    def load_state_dict(self, state: State) -> None:
        self.count = state["count"]
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])


def _named(names: tuple[str, ...], parts: list[Tensor]) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The step's own controls, and the inputs of the loss."""
    controls = len(parts) - len(names)
    return parts[:controls], dict(zip(names, parts[controls:], strict=True))
