"""One gradient step: loss, gradients, clipping and Adam, run eagerly or compiled whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcore import pulse
from rlcore.compiler import compile_function
from rlcore.protocols import Array, State

Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]
"""Takes tensors by keyword, and gives the loss and scalars to log. It may not branch on their values."""

BETAS = (0.9, 0.999)


@dataclass
class _Variant:
    """The step for one set of input shapes, with the tensors that its inputs are copied into."""

    inputs: list[Tensor]
    views: list[Array] | None
    run: Callable[..., Any] | None = None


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
        self, networks: nn.Module, trained: nn.Module, loss: Loss, compiled: bool, epsilon: float
    ) -> None:
        self._bound = _Bound(networks, loss)
        self._compiled, self._epsilon = compiled, epsilon
        self._parameters = list(trained.parameters())
        self._flat = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        for parameter, view in zip(self._parameters, self._unflatten(self._flat), strict=True):
            parameter.data = view
        self._mean, self._square = torch.zeros_like(self._flat), torch.zeros_like(self._flat)
        self._count = 0
        self._variants: dict[tuple[Any, ...], _Variant] = {}
        self._logged_names: list[str] = []
        self._logged: list[Tensor] = []

    def __call__(self, learning_rate: float, max_grad_norm: float = 0.0, **inputs: Array | float) -> None:
        """Takes one step. A `max_grad_norm` of 0 clips nothing."""
        self._count += 1
        pulse.beat()
        first, second = (1 - beta**self._count for beta in BETAS)
        controls = np.array([learning_rate / first, second**0.5, max_grad_norm or np.inf], np.float32)
        variant = self._load([controls, *inputs.values()], tuple(inputs))
        if variant.run is None:
            variant.run = (self._compile if self._compiled else self._eager)(tuple(inputs), variant.inputs)
        self._logged.append(variant.run())

    def means(self) -> dict[str, float]:
        """What the loss logged, and `grad_norm`, averaged over the steps since the last call."""
        logged, self._logged = self._logged, []
        if not logged:
            return {}
        mean = logged[0] if len(logged) == 1 else torch.stack(logged).mean(dim=0)
        return dict(zip(self._logged_names, mean.tolist(), strict=True))

    def _load(self, values: list[Array | float], names: tuple[str, ...]) -> _Variant:
        shapes = [getattr(value, "shape", ()) for value in values]
        variant = self._variants.get((names, *shapes))
        if variant is None:
            inputs = [self._flat.new_empty(shape) for shape in shapes]
            views = [tensor.numpy() for tensor in inputs] if self._flat.is_cpu else None
            variant = self._variants[names, *shapes] = _Variant(inputs, views)
        if variant.views:
            for view, value in zip(variant.views, values, strict=True):
                view[...] = value
        else:
            for tensor, value in zip(variant.inputs, values, strict=True):
                tensor.copy_(torch.as_tensor(value))
        return variant

    def _eager(self, names: tuple[str, ...], tensors: list[Tensor]) -> Callable[[], Tensor]:
        controls, inputs = tensors[0], dict(zip(names, tensors[1:], strict=True))

        def run() -> Tensor:
            loss, logged = self._bound.loss(**inputs)
            gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
            with torch.no_grad():
                return self._apply(gradients, logged, self._flat, self._mean, self._square, controls)

        return run

    def _compile(self, names: tuple[str, ...], tensors: list[Tensor]) -> Callable[[], Tensor]:
        named = dict(self._bound.named_parameters()) | dict(self._bound.named_buffers())
        name_of = {id(tensor): name for name, tensor in named.items()}
        trained = [name_of[id(parameter)] for parameter in self._parameters]
        others = {name: tensor.detach() for name, tensor in named.items() if name not in trained}

        def step(flat: Tensor, mean: Tensor, square: Tensor, controls: Tensor, *rest: Tensor) -> list[Tensor]:
            inputs = dict(zip(names, rest, strict=False))
            read = dict(zip(others, rest[len(names) :], strict=True))

            def loss(parameters: list[Tensor]) -> Any:
                swapped = read | dict(zip(trained, parameters, strict=True))
                return torch.func.functional_call(self._bound, swapped, (), inputs)

            gradients, logged = torch.func.grad(loss, has_aux=True)(self._unflatten(flat))
            return [self._apply(gradients, logged, flat, mean, square, controls)]

        arguments = [self._flat, self._mean, self._square, *tensors, *others.values()]
        compiled = compile_function(step, arguments)
        return lambda: compiled(*arguments)[0]

    def _apply(
        self,
        gradients: Any,
        logged: dict[str, Tensor],
        flat: Tensor,
        mean: Tensor,
        square: Tensor,
        controls: Tensor,
    ) -> Tensor:
        step_size, square_correction, max_norm = controls.unbind()
        gradient = torch.cat([part.flatten() for part in gradients])
        norm = torch.linalg.vector_norm(gradient)
        # Stacked before the weights change, since a logged value may be a view of one.
        record = torch.stack([*logged.values(), norm])
        self._logged_names = [*logged, "grad_norm"]
        gradient = gradient * (max_norm / (norm + 1e-6)).clamp(max=1.0)
        mean.lerp_(gradient, 1 - BETAS[0])
        square.lerp_(gradient.square(), 1 - BETAS[1])
        flat.sub_(step_size * mean / (square.sqrt() / square_correction + self._epsilon))
        return record

    def _unflatten(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self._parameters])
        return [
            piece.view(parameter.shape) for piece, parameter in zip(pieces, self._parameters, strict=True)
        ]

    def state_dict(self) -> State:
        return {"count": self._count, "mean": self._mean, "square": self._square}

    def load_state_dict(self, state: State) -> None:
        self._count = state["count"]
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
