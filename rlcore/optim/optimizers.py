"""Optimizers over a flat vector of weights: ours, which are part of a compiled step, and torch's classes."""

import inspect
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlcore.core import references
from rlcore.core.errors import spec_error, suggestion
from rlcore.core.protocols import State

FIELD = "params.optimizer"
CLASSES: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
    "sgd": torch.optim.SGD,
}
# With any other argument, torch's class takes the step.
_FUSED_ARGS = {
    "adam": {"eps", "betas", "weight_decay"},
    "adamw": {"eps", "betas", "weight_decay"},
    "rmsprop": {"eps", "alpha", "weight_decay"},
}
# Decay would pull it to 1, whatever the entropy.
TEMPERATURE = "log_temperature"
# The moments of a dead unit decay into subnormal numbers, on which some CPUs are many times slower.
# One that is flushed to zero in time falls no further than 1e-25 * 0.9**128, which is still normal.
NEGLIGIBLE_MOMENT = 1e-25
FLUSH_EVERY = 128

Named = Sequence[tuple[str, Tensor]]


class OptimizerSpec(NamedTuple):
    name: str = "adam"
    """A key of `CLASSES`, or module:Class."""
    args: Mapping[str, Any] = MappingProxyType({})

    def torch_class(self) -> Any:
        return CLASSES.get(self.name) or references.load(self.name, FIELD)

    def check(self) -> None:
        """Takes one step with it on a small matrix. Raises `SpecError`."""
        cls = self.torch_class()
        if not (isinstance(cls, type) and issubclass(cls, torch.optim.Optimizer)):
            raise spec_error(FIELD, f"{self.name} is no subclass of torch.optim.Optimizer.")
        closure = inspect.signature(cls.step).parameters.get("closure")
        if closure and closure.default is closure.empty:
            raise spec_error(FIELD, f"{self.name} needs a closure to step, and cannot be given one.")
        known = inspect.signature(cls).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            for name in sorted(self.args.keys() - known.keys()):
                hint = suggestion(name, known.keys() - {"params", "lr"})
                raise spec_error(f"{FIELD}_args", f"{self.name} takes no {name}. {hint}")
        with references.reporting_errors(f"{FIELD}_args" if self.args else FIELD, f"{self.name} cannot step"):
            weight = torch.ones(2, 2, requires_grad=True)
            weight.grad = torch.ones(2, 2)
            self.torch_class()([weight], lr=1e-3, **_with_tuples(self.args)).step()


def _with_tuples(args: Mapping[str, Any]) -> dict[str, Any]:
    """A spec has only lists. Torch's Adam takes betas only as floats, and a file may say 0."""
    args = {name: tuple(value) if isinstance(value, list) else value for name, value in args.items()}
    return args | ({"betas": tuple(map(float, args["betas"]))} if "betas" in args else {})


class FusedAdam:
    """Adam, AdamW and RMSProp, which is Adam with no momentum and no bias correction."""

    def __init__(self, spec: OptimizerSpec, flat: Tensor, parameters: Named) -> None:
        args = spec.args
        self._name, self._epsilon = spec.name, args.get("eps", 1e-8)
        is_rmsprop = spec.name == "rmsprop"
        self._betas = (0.0, args.get("alpha", 0.99)) if is_rmsprop else args.get("betas", (0.9, 0.999))
        self.tensors = [torch.zeros_like(flat), torch.zeros_like(flat)]
        """The two moments, and each weight's decay if there is any."""
        if decay := args.get("weight_decay", 0.01 if spec.name == "adamw" else 0):
            decays = [
                flat.new_full([weight.numel()], 0 if name.endswith(TEMPERATURE) else decay)
                for name, weight in parameters
            ]
            self.tensors.append(torch.cat(decays))
        self._count = 0

    def next_scalars(self, learning_rate: float) -> tuple[float, ...]:
        self._count += 1
        first, second = (1 - beta**self._count for beta in self._betas)
        return learning_rate / first, 1.0 if self._name == "rmsprop" else math.sqrt(second), learning_rate

    def apply(self, flat: Tensor, gradient: Tensor, tensors: Sequence[Tensor], scalars: Any) -> None:
        """The part of a step that is compiled."""
        (exp_avg, exp_avg_sq, *decay), (step_size, bias_correction, learning_rate) = tensors, scalars
        if decay and self._name == "adamw":
            flat.mul_(1 - learning_rate * decay[0])
        elif decay:
            gradient = gradient + decay[0] * flat
        exp_avg.lerp_(gradient, 1 - self._betas[0])
        exp_avg_sq.lerp_(gradient.square(), 1 - self._betas[1])
        flat.sub_(step_size * exp_avg / (exp_avg_sq.sqrt() / bias_correction + self._epsilon))

    def finish(self) -> None:
        if self._count % FLUSH_EVERY == 0:
            for moment in self.tensors[:2]:
                moment.masked_fill_(moment.abs() < NEGLIGIBLE_MOMENT, 0.0)

    def reset(self) -> None:
        self.load_state_dict({"since_reset": 0, "mean": torch.zeros(()), "square": torch.zeros(())})

    def state_dict(self) -> State:
        return {"since_reset": self._count, "mean": self.tensors[0], "square": self.tensors[1]}

    def load_state_dict(self, state: State) -> None:
        self._count = state["since_reset" if "since_reset" in state else "count"]
        self.tensors[0].copy_(state["mean"])
        self.tensors[1].copy_(state["square"])


class TorchOptimizer:
    """A step leaves its clipped gradient in a buffer, so it can still be compiled. Torch's class goes on.

    A temperature gets plain Adam. So does all but a matrix under Muon, which takes nothing else.
    """

    def __init__(self, spec: OptimizerSpec, flat: Tensor, parameters: Named) -> None:
        self._spec, self.tensors = spec, [torch.zeros_like(flat)]
        pieces = self.tensors[0].split([weight.numel() for _, weight in parameters])
        self._gradients = [
            (name, weight, piece.view(weight.shape))
            for (name, weight), piece in zip(parameters, pieces, strict=True)
            if weight.numel()
        ]
        self.reset()

    def reset(self) -> None:
        cls = self._spec.torch_class()
        chosen: list[Tensor] = []
        others: list[Tensor] = []
        for name, weight, _ in self._gradients:
            is_other = name.endswith(TEMPERATURE) or (issubclass(cls, torch.optim.Muon) and weight.ndim != 2)
            (others if is_other else chosen).append(weight)
        self._optimizers = [cls(chosen, lr=1e-3, **_with_tuples(self._spec.args))] if chosen else []
        self._optimizers += [torch.optim.Adam(others)] if others else []

    def next_scalars(self, learning_rate: float) -> tuple[float, ...]:
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
        return ()

    def apply(self, flat: Tensor, gradient: Tensor, tensors: Sequence[Tensor], scalars: Any) -> None:
        tensors[0].copy_(gradient)

    def finish(self) -> None:
        for _, weight, gradient in self._gradients:
            weight.grad = gradient
        for optimizer in self._optimizers:
            optimizer.step()

    def state_dict(self) -> State:
        return {"optimizers": [optimizer.state_dict() for optimizer in self._optimizers]}

    def load_state_dict(self, state: State) -> None:
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
            # A fork may have changed it.
            decay = {name: value for name, value in optimizer.defaults.items() if name == "weight_decay"}
            groups = [group | decay for group in saved["param_groups"]]
            optimizer.load_state_dict(saved | {"param_groups": groups})


def make_optimizer(spec: OptimizerSpec, flat: Tensor, parameters: Named) -> FusedAdam | TorchOptimizer:
    """`parameters` are views of `flat`."""
    is_fused = spec.name in _FUSED_ARGS and spec.args.keys() <= _FUSED_ARGS[spec.name]
    return (FusedAdam if is_fused else TorchOptimizer)(spec, flat, parameters)
