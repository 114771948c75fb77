"""Improving a policy by imitating its own actions, the better ones more."""

import numpy as np
from torch import Tensor

from rlcore.algorithms.common.config import defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorConfig, StochasticActor
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler


@defaults(activation="tanh")
class WeightedFitConfig(ActorConfig):
    learning_rate: Rate = hyperparameter(1e-3, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    fit_steps: Count = hyperparameter(50, "Gradient steps in each fit of the policy.", ge=1, le=10**5)
    batch_size: Count = hyperparameter(256, "Transitions in a gradient step.", ge=1, le=10**6)


class WeightedFit:
    def __init__(self, config: WeightedFitConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.actor = StochasticActor(config, context).to(context.device)
        self._step = context.gradient_step(self.actor, self.actor, self._loss)
        self.rng = context.generator("actions")
        self.state = TrainingState(networks=self.actor, step=self._step, rng=self.rng)

    def __call__(
        self, sampler: Sampler, observation: Array, action: Array, weight: Array
    ) -> dict[str, float]:
        """Maximises the weighted likelihood of the actions."""
        learning_rate, weight = (
            self._context.scheduled("learning_rate", sampler.steps_taken),
            weight / weight.mean(),
        )
        for rows in self.rng.integers(len(weight), size=(self._config.fit_steps, self._config.batch_size)):
            self._step(learning_rate, observation=observation[rows], action=action[rows], weight=weight[rows])
        effective_share = float(1 / np.square(weight).mean())
        return self._step.means() | {"effective_share": effective_share, "learning_rate": learning_rate}

    def _loss(self, observation: Tensor, action: Tensor, weight: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        log_prob, entropy = self.actor.log_prob_and_entropy(observation, action)
        loss = -(weight * log_prob).mean()
        return loss, {"policy_loss": loss, "entropy": entropy.mean()}
