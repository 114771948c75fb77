"""One gradient step: loss, gradients, clipping and the optimizer, run eagerly or as one compiled call."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rlcore.core import heartbeat
from rlcore.core.protocols import Array, State
from rlcore.nn.modes import may_depend_on_mode, trained_parameters
from rlcore.nn.parameters import parameters_to_vector
from rlcore.optim import compiler, cuda
from rlcore.optim.optimizers import OptimizerSpec, make_optimizer
from rlcore.optim.packed_inputs import PackedInputs, Value

LossAndMetrics = tuple[Tensor, dict[str, Tensor]]
"""What a loss returns: one number to minimize, and numbers to log by their names."""
Loss = Callable[..., LossAndMetrics]
"""Takes tensors by keyword, and returns the loss and scalar metrics. It may not branch on their values."""

PRIORITY = "priority"
"""Under this key of its metrics, a loss may give an error for each row, for prioritized replay."""


class _LossModule(nn.Module):
    """Lets `functional_call` swap the tensors of the networks that a loss closes over."""

    def __init__(self, networks: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.networks, self.losses = nn.ModuleList([networks]), [loss]

    def forward(self, **inputs: Tensor) -> LossAndMetrics:
        (total, metrics), *terms = [loss(**inputs) for loss in self.losses]
        for term, more in terms:
            total, metrics = total + term, metrics | more
        return total, metrics

    def tensors(self) -> dict[str, Tensor]:
        """A layer that two networks share is listed once, and a weight that two layers share twice."""
        return {
            name: tensor
            for prefix, layer in self.named_modules()
            for name, tensor in (*layer.named_parameters(prefix, False), *layer.named_buffers(prefix, False))
        }


class GradientStep:
    """Trains some of the networks on a loss that may read all of them. `Context.gradient_step` makes one.

    All that a loss takes is an input, coefficients included, so that a changed value compiles nothing.
    """

    def __init__(
        self,
        networks: nn.Module,
        trained: nn.Module,
        loss: Loss,
        compiled: bool = False,
        optimizer: OptimizerSpec | None = None,
        keep_bytes: bool = False,
        seed: int = 0,
    ) -> None:
        """Inputs become float32. With `keep_bytes`, uint8 ones stay so, for the encoder to convert."""
        self._compiled, self._keep_bytes, self._seed = compiled, keep_bytes, seed
        self._loss_module, self._trained = _LossModule(networks.eval(), loss), nn.ModuleList([trained])
        self._optimizer_spec = optimizer or OptimizerSpec()
        self._flatten()
        self.count = 0
        """Steps taken."""
        self._variants: dict[tuple[Any, ...], tuple[PackedInputs, Callable[[], object]]] = {}
        self._metric_names: list[str] = []
        self._totals, self._priorities = self._flat.new_zeros(0), self._flat.new_zeros(0)
        self._steps_in_totals = 0

    def _flatten(self) -> None:
        named = trained_parameters(self._trained.eval())
        self._parameters = list(named.values())
        self._flat = parameters_to_vector(self._parameters)
        for parameter, view in zip(self._parameters, self._unflatten(self._flat), strict=True):
            parameter.data = view
        self._optimizer = make_optimizer(self._optimizer_spec, self._flat, list(named.items()))
        self._switches_modes = may_depend_on_mode(self._trained) or len(self._loss_module.losses) > 1

    def extend(self, read: nn.Module, term: Loss | None = None, trained: Sequence[nn.Module] = ()) -> None:
        """For an extension, before the first step: more networks, and a term with what it trains."""
        self._loss_module.networks.append(read.eval())
        if term:
            self._loss_module.losses.append(term)
            self._trained.extend(trained)
            self._flatten()

    def __call__(self, learning_rate: float, max_grad_norm: float = 0.0, **inputs: Value) -> None:
        """Takes one step. The inputs go to the loss as tensors. A `max_grad_norm` of 0 clips nothing."""
        self.count += 1
        heartbeat.beat()
        values = (
            max_grad_norm or math.inf,
            # Whether to add to the totals or begin them.
            self._steps_in_totals,
            *self._optimizer.next_scalars(learning_rate),
            *inputs.values(),
        )
        signature = (*inputs, *[getattr(value, "shape", None) for value in inputs.values()])
        if signature not in self._variants:
            # It runs the loss, and a resumed run comes here at another step.
            with self._own_generator():
                self._variants[signature] = self._prepare(tuple(inputs), values)
        packed, run = self._variants[signature]
        packed.load(values)
        if self._switches_modes:
            with self._own_generator(), self._training_mode():
                run()
        else:
            run()
        self._optimizer.finish()
        self._steps_in_totals += 1

    def trains(self, network: nn.Module) -> bool:
        """Whether all the weights of `network` that can be trained are this step's, and there are any."""
        weights = set(map(id, trained_parameters(network).values()))
        return bool(weights) and weights <= set(map(id, self._parameters))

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

    def reset_optimizer(self) -> None:
        """Forgets the optimizer's moments, as after resetting weights."""
        self._optimizer.reset()

    @contextmanager
    def _training_mode(self) -> Iterator[None]:
        self._trained.train()
        try:
            yield
        finally:
            self._trained.eval()

    @contextmanager
    def _own_generator(self) -> Iterator[None]:
        """Torch's draws, such as dropout's, follow from the step's number and disturb nothing else's."""
        on_gpu = self._flat.is_cuda
        rng = torch.cuda.default_generators[self._flat.device.index] if on_gpu else torch.default_generator
        before = rng.get_state()
        rng.manual_seed(self._seed + self.count)
        try:
            yield
        finally:
            rng.set_state(before)

    def _prepare(
        self, names: tuple[str, ...], values: Sequence[Value]
    ) -> tuple[PackedInputs, Callable[[], object]]:
        packed = PackedInputs(values, self._flat.device, self._keep_bytes)
        packed.load(values)
        scalars, inputs = _split_inputs(names, packed.split(packed.tensors))
        if not self._metric_names:
            with torch.no_grad():
                metrics = self._loss_module.forward(**inputs)[1]
            if PRIORITY in metrics and metrics[PRIORITY].ndim:
                self._priorities = torch.zeros_like(metrics.pop(PRIORITY))
            self._metric_names = [*metrics, "grad_norm"]
            self._totals = self._flat.new_zeros(len(self._metric_names))
        mutated = [self._flat, self._totals, self._priorities, *self._optimizer.tensors]
        self._functional = partial(self._as_function, names, packed, mutated)

        def eager() -> None:
            with torch.enable_grad():
                loss, metrics = self._loss_module.forward(**inputs)
            gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
            with torch.no_grad():
                self._apply(gradients, metrics, scalars, mutated)

        if not self._compiled:
            return packed, eager
        with self._training_mode():
            if self._flat.is_cuda:
                return packed, cuda.as_graph(eager, [*mutated, *self._loss_module.buffers()])
            function, arguments = self._functional()
            return packed, partial(compiler.compile_function(function, arguments), *arguments)

    def describe_trace(self) -> str:
        """What would be compiled for the latest shapes. It raises whatever tracing raises."""
        with self._own_generator(), self._training_mode():
            return compiler.describe_trace(*self._functional())

    def _as_function(
        self, names: tuple[str, ...], packed: PackedInputs, mutated: list[Tensor]
    ) -> tuple[Callable[..., list[Tensor]], list[Tensor]]:
        """The step as a function of all the tensors that it reads and writes, and those tensors."""
        named = self._loss_module.tensors()
        position = {id(parameter): index for index, parameter in enumerate(self._parameters)}
        trained = {name: position[id(tensor)] for name, tensor in named.items() if id(tensor) in position}
        others = {name: tensor.detach() for name, tensor in named.items() if name not in trained}

        def step(*tensors: Tensor) -> list[Tensor]:
            values, rest = tensors[: len(packed.tensors)], tensors[len(packed.tensors) :]
            scalars, inputs = _split_inputs(names, packed.split(values))

            # `read` is an argument, since a function under `grad` may change only those.
            def loss(parameters: list[Tensor], read: dict[str, Tensor]) -> Any:
                swapped = read | {name: parameters[index] for name, index in trained.items()}
                result = torch.func.functional_call(self._loss_module, swapped, (), inputs, tie_weights=False)
                if any(swapped[name] is not tensor for name, tensor in read.items()):
                    raise RuntimeError("It assigns to a buffer. Change that in place, as with copy_.")
                return result

            read = dict(zip(others, rest[len(mutated) :], strict=True))
            gradients, metrics = torch.func.grad(loss, has_aux=True)(self._unflatten(rest[0]), read)
            self._apply(gradients, metrics, scalars, rest[: len(mutated)])
            return []

        return step, [*packed.tensors, *mutated, *others.values()]

    def _apply(
        self, gradients: Any, metrics: dict[str, Tensor], scalars: list[Tensor], mutated: Sequence[Tensor]
    ) -> None:
        max_norm, steps_in_totals, *of_optimizer = scalars
        flat, totals, priorities, *optimizer_tensors = mutated
        if len(priorities):
            priorities.copy_(metrics.pop(PRIORITY))
        gradient = torch.cat([part.flatten() for part in gradients])
        norm = torch.linalg.vector_norm(gradient)
        # Before the weights change, since a metric may be a view of one.
        totals.copy_(torch.where(steps_in_totals > 0, totals, 0.0) + torch.stack([*metrics.values(), norm]))
        gradient = gradient * (max_norm / (norm + 1e-6)).clamp(max=1.0)
        self._optimizer.apply(flat, gradient, optimizer_tensors, of_optimizer)

    def _unflatten(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self._parameters])
        return [
            piece.view(parameter.shape) for piece, parameter in zip(pieces, self._parameters, strict=True)
        ]

    def state_dict(self) -> State:
        return {"count": self.count, **self._optimizer.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.count = state["count"]
        self._optimizer.load_state_dict(state)


def _split_inputs(names: tuple[str, ...], parts: list[Tensor]) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The optimizer's own scalars, and the inputs of the loss."""
    scalars = len(parts) - len(names)
    return parts[:scalars], dict(zip(names, parts[scalars:], strict=True))
