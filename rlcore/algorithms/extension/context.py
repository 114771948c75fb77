"""What an extension's constructor receives."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from rlcore.algorithms.common.config import AlgorithmConfig, RolloutConfig
from rlcore.algorithms.common.context import Built, Context, Features
from rlcore.algorithms.common.network_options import Role
from rlcore.algorithms.extension.base import ExtensionConfig
from rlcore.core import schedules
from rlcore.core.errors import spec_error
from rlcore.core.references import is_reference
from rlcore.optim.gradient_step import GradientStep, Loss
from rlcore.spec.extensions import KEY

Term = Callable[[dict[str, Tensor]], Any]


class AddedLoss(NamedTuple):
    step: GradientStep
    term: Term
    trained: Sequence[nn.Module]


class ExtensionContext:
    """It has the `observation_space`, `observation_size`, `actions` and `device`, as a `Context` does.

    `networks` are the algorithm's, and `steps` are its `GradientStep`s by the names of their losses.
    """

    def __init__(
        self,
        name: str,
        config: ExtensionConfig,
        context: Context,
        algorithm_config: AlgorithmConfig,
        networks: nn.Module,
    ) -> None:
        self.observation_space, self.observation_size = context.observation_space, context.observation_size
        self.actions, self.device = context.actions, context.device
        self.networks, self.steps = networks, context.built.steps
        self._name, self._config, self._algorithm_config = name, config, algorithm_config
        self._features = context.built.features
        # Its own parts have no share in the algorithm's encoder or its choice of optimizer.
        self._context = replace(context, _config=AlgorithmConfig(), built=Built())
        self.step = 0
        """The run's step when the iteration began."""
        self.added_losses: list[AddedLoss] = []
        self.own_steps: list[tuple[GradientStep, Loss]] = []
        self.totals: dict[str, tuple[float, int]] = {}

    def generator(self, name: str) -> np.random.Generator:
        """A random stream fixed by the run's seed and `name`. Keep it in an attribute."""
        return self._context.generator(f"{KEY} {self._name} {name}")

    def network(self, net_arch: Sequence[int], outputs: int, *, normalized: bool = False) -> nn.Sequential:
        """A new network on flat observations: a built-in CNN for images, and then an MLP with ReLU.

        Say `normalized` if you scale its inputs yourself.
        """
        encoder = getattr(self._algorithm_config, "encoder", "auto")
        config = RolloutConfig.model_construct(
            net_arch=tuple(net_arch),
            activation="relu",
            encoder="auto" if is_reference(encoder) else encoder,
            normalize_observations=normalized or self._algorithm_config.normalize_observations,
        )
        return self._context.network(config, outputs).to(self.device)

    def gradient_step(self, trained: nn.Module, loss: Loss) -> GradientStep:
        """An Adam step of the extension's own. Keep it in an attribute. Its metrics are logged."""
        step = self._context.gradient_step(trained.to(self.device), trained, loss)
        self.own_steps.append((step, loss))
        return step

    def add_loss(self, name: str, term: Term, *trained: nn.Module) -> None:
        """Adds `term(batch)` to the algorithm's loss of that name, whose step then trains these modules too.

        The batch holds that loss's arguments. The term gives one number, or one and a dictionary of metrics.
        """
        self.added_losses.append(AddedLoss(self._step_of(name), term, trained))

    def features(self, name: str, role: Role | None = None) -> Features:
        """Those of a network that this loss trains: the output of its encoder, or else its last hidden layer.

        Call the result on flat observations. It has a `size`. `role` is `actor` or `critic`, by default the
        first that the loss trains.
        """
        step = self._step_of(name)
        for features in self._features:
            if role in (None, features.role) and step.trains(features.layers):
                return features
        raise spec_error(
            KEY,
            f"{self._name} asks for features, but the {name} trains no {role or 'network'} that has any of "
            "an observation alone. Give params.encoder, or name another loss.",
        )

    def scheduled(self, name: str) -> float:
        """The present value of one of its hyperparameters that is a `Coefficient`, such as `lin_0.1`."""
        progress = self._context.progress(self.step, f"{KEY}.{self._name}.{name}")
        return schedules.value(getattr(self._config, name), progress)

    def log(self, **metrics: Any) -> None:
        """Each becomes `train/EXTENSION/NAME`, as the mean since its last point."""
        for name, value in metrics.items():
            total, count = self.totals.get(name, (0.0, 0))
            self.totals[name] = total + float(value), count + 1

    def _step_of(self, name: str) -> GradientStep:
        if name not in self.steps:
            known = f"Its losses are {' and '.join(self.steps)}." if self.steps else "It has none to add to."
            raise spec_error(KEY, f"{self._name} names the loss {name}, which this algorithm lacks. {known}")
        return self.steps[name]
