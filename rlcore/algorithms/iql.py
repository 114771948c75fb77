"""Implicit Q-learning (Kostrikov, Nair and Levine 2022, arXiv:2110.06169), offline and then online.

No critic is ever asked about an action that the data lacks. The state value is an upper expectile of the
Q-values of the data's actions, which stands in for their maximum. The actor clones the data, weighted by the
exponential of each action's advantage. Fine-tuning is the same, with the run's own steps added to the data.

Departures: rewards are not rescaled, so `beta` must suit their scale. The actor's learning rate follows the
critics' schedule, where the authors have a cosine. Observations are normalized.
"""

from collections.abc import Iterator

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OfflineConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import with_dataset_rows
from rlcore.algorithms.common.soft_actor import TwinCritics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.state import TrainingState
from rlcore.data.hooks import Columns
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.recorded import CANNOT_STEP, DATASET_ONLY_ENV
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import DeterministicPolicy, FunctionPolicy
from rlcore.optim.gradient_step import LossAndMetrics

LOG_STD_RANGE = (-5.0, 2.0)
MAX_WEIGHT = 100.0


class IQLConfig(OfflineConfig):
    expectile: Real = hyperparameter(
        0.7,
        "Expectile (tau). 0.5 evaluates the data's policy, and near 1 its best actions.",
        gt=0,
        lt=1,
        basic=True,
    )
    beta: Real = hyperparameter(
        3.0,
        "Inverse temperature (beta) of the advantage weights. 0: behaviour cloning.",
        ge=0,
        le=10**4,
        basic=True,
    )
    online_after: Count | None = hyperparameter(
        None,
        "Online fine-tuning: after so many updates, a step of the environment precedes each. Default: never.",
        ge=0,
        basic=True,
    )
    online_buffer_size: Count = hyperparameter(
        1_000_000, "Transitions of fine-tuning to keep beside the dataset.", ge=2, le=10**8, shapes_state=True
    )
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 256
    gamma: hp.Gamma = 0.99
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005

    def transitions_held(self, steps: int) -> int:
        return (
            0
            if self.online_after is None
            else min(max(steps - self.online_after, 0), self.online_buffer_size)
        )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.online_after is not None and env.id == DATASET_ONLY_ENV:
            yield Problem("online_after", f"Leave it out. {CANNOT_STEP}")


@register_algorithm
class IQL:
    name = "iql"
    summary = "Offline RL that never values an action outside its dataset. It can be fine-tuned online."
    Config = IQLConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "updates"
    needs_dataset = True
    presets = load_presets(name)

    def __init__(self, config: IQLConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution, actions = ActionDistribution(context.actions), context.actions.continuous
        self._mean = context.network(config, actions, role="actor").append(nn.Tanh())
        self._log_std = nn.ParameterList([torch.zeros(actions)])
        self._critics, self._value = TwinCritics(config, context), context.network(config, 1)
        self._target_critics = frozen_copy(self._critics)
        actor = nn.ModuleDict({"mean": self._mean, "log_std": self._log_std})
        self.networks = nn.ModuleDict(
            {"actor": actor, "critics": self._critics, "targets": self._target_critics, "value": self._value}
        ).to(context.device)
        self._value_step = context.gradient_step(self.networks, self._value, self._value_loss)
        self._actor_step = context.gradient_step(self.networks, actor, self._actor_loss)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._polyak_update = PolyakUpdate(self._target_critics, self._critics)
        self._predict = Predictor(self._mean, context.device)
        self._online = context.replay_buffer(config.online_buffer_size, 1)
        self._rng = context.generator("batches")
        self.state = TrainingState(
            networks=self.networks,
            value_step=self._value_step,
            actor_step=self._actor_step,
            critic_step=self._critic_step,
            online=self._online,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(config.updates_per_iteration):
            if config.online_after is not None and sampler.steps_taken >= config.online_after:
                self._online.add(sampler.steps(self.stochastic_policy(self._rng), 1))
            else:
                sampler.count_updates(1)
            batch = self._sample(sampler)
            pairs = {"observation": batch["observation"], "action": batch["action"]}
            self._value_step(learning_rate, expectile=config.expectile, **pairs)
            self._actor_step(learning_rate, beta=config.beta, **pairs)
            self._critic_step(learning_rate, **batch)
            self._polyak_update(config.tau)
        return (
            self._value_step.pop_metrics()
            | self._actor_step.pop_metrics()
            | self._critic_step.pop_metrics()
            | {"learning_rate": learning_rate}
        )

    def _sample(self, sampler: Sampler) -> Columns:
        """Uniformly from the dataset and the run's own transitions together."""
        config, own = self._config, len(self._online)
        if not own or not (
            size := int(self._rng.binomial(config.batch_size, own / (own + len(sampler.dataset))))
        ):
            return sampler.sample_dataset(config.batch_size, self._rng, config.gamma)
        online = self._online.sample(size, sampler.normalizer, config.gamma)
        offline = sampler.dataset.sample(
            config.batch_size - size, sampler.normalizer, self._rng, config.gamma
        )
        return sampler.transform(with_dataset_rows(online, offline)._asdict())

    def _advantage(self, observation: Tensor, action: Tensor) -> Tensor:
        value: Tensor = self._value(observation)[:, 0]
        return self._target_critics.minimum(observation, action) - value

    def _value_loss(self, observation: Tensor, action: Tensor, expectile: Tensor) -> LossAndMetrics:
        """Expectile regression, equation 5."""
        advantage = self._advantage(observation, action)
        loss = (torch.where(advantage > 0, expectile, 1 - expectile) * advantage.square()).mean()
        return loss, {"value_loss": loss}

    def _actor_loss(self, observation: Tensor, action: Tensor, beta: Tensor) -> LossAndMetrics:
        """Advantage-weighted regression, equation 7."""
        with torch.no_grad():
            weight = (beta * self._advantage(observation, action)).exp().clamp(max=MAX_WEIGHT)
        log_std = self._log_std[0].clamp(*LOG_STD_RANGE)
        log_prob, _ = self._distribution.log_prob_and_entropy(self._mean(observation), log_std, action)
        loss = -(weight * log_prob).mean()
        return loss, {"actor_loss": loss, "advantage_weight": weight.mean()}

    def _critic_loss(
        self, observation: Tensor, action: Tensor, reward: Tensor, next_observation: Tensor, discount: Tensor
    ) -> LossAndMetrics:
        """The TD error against the next state's value, equation 6."""
        with torch.no_grad():
            target = reward + discount * self._value(next_observation)[:, 0]
        q1, q2 = self._critics(observation, action)
        loss = ((q1 - target).square() + (q2 - target).square()).mean()
        return loss, {"critic_loss": loss, "q_value": q1.mean()}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._mean, lambda action: action, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        std = self._log_std[0].detach().clamp(*LOG_STD_RANGE).exp().cpu().numpy()

        def act(observation: Array, memory: Array | None) -> Decision:
            return Decision(self._distribution.sample(self._predict(observation), std, rng).clip(-1, 1))

        return FunctionPolicy(act)
