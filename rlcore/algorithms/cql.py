"""Conservative Q-learning (Kumar et al. 2020, arXiv:2006.04779): offline SAC, with conservative critics.

Besides their TD error, the critics are penalized for valuing any action above the dataset's. So the actor
finds nothing to exploit outside the data. This is CQL(H), with a fixed weight: the log-sum-exp over actions
is importance sampled from uniform actions and from the policy's, at this observation and the next.

Departures: as in the authors' code, and unlike equation 4, the TD error is not halved (`td_coef`), so
`conservative_weight` is their `min_q_weight`. As there, the critics' target has no entropy bonus unless
`backup_entropy` is on. There is no Lagrange variant, and no behaviour cloning to begin with.
"""

import math

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import (
    OfflineConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import (
    soft_actor_loss,
)
from rlcore.algorithms.common.soft_actor import SoftActor, TwinCritics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.optim.gradient_step import LossAndMetrics


class CQLConfig(OfflineConfig):
    assumed_when_absent = {"encoder": "mlp", "td_coef": 0.5}

    conservative_weight: Coefficient = hyperparameter(
        5.0, "Weight (alpha) of the conservative penalty: the authors' min_q_weight. 0: none.", basic=True
    )
    td_coef: Real = hyperparameter(
        1.0,
        "TD error coefficient in each critic's loss: 1 in the authors' code, and 0.5 in their paper.",
        gt=0,
        le=100,
        omit_default=True,
    )
    backup_entropy: bool = hyperparameter(
        False, "Entropy bonus in the critics' target, as in SAC.", omit_default=True
    )
    n_action_samples: Count = hyperparameter(
        10, "Action samples for the log-sum-exp, from each of its three sources.", ge=1, le=1000
    )
    learning_rate: hp.LearningRate = 1e-4
    critic_learning_rate: hp.CriticLearningRate = 3e-4
    batch_size: hp.BatchSize = 256
    gamma: hp.Gamma = 0.99
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    ent_coef: hp.Temperature = "auto"
    target_entropy: hp.TargetEntropy = "auto"
    share_features_extractor: hp.ShareFeaturesExtractor = False


def importance_sampled_logsumexp(q_values: Tensor, log_density: Tensor) -> Tensor:
    """The log of the integral of exp(Q), from actions sampled with these densities, along dimension 0."""
    return (q_values - log_density).logsumexp(dim=0) - math.log(len(q_values))


@register_algorithm
class CQL:
    name = "cql"
    summary = "Offline RL that improves on a dataset of mixed quality, by penalizing unseen actions."
    Config = CQLConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "updates"
    needs_dataset = True
    presets = load_presets(name)

    def __init__(self, config: CQLConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actor = SoftActor(config, context, config.ent_coef, config.target_entropy)
        self._critics = TwinCritics(config, context)
        self._target_critics = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._target_critics}
        ).to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._polyak_update = PolyakUpdate(self._target_critics, self._critics)
        self._rng = context.generator("batches")
        self.state = TrainingState(
            networks=self.networks, critic_step=self._critic_step, actor_step=self._actor_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, actor, rng = self._config, self._actor, self._rng
        learning_rate, critic_learning_rate, conservative_weight = self._context.schedules(
            sampler.steps_taken, "learning_rate", "critic_learning_rate", "conservative_weight"
        ).values()
        shape = (config.n_action_samples * config.batch_size, actor.actions)
        for _ in range(config.updates_per_iteration):
            batch = sampler.sample_dataset(config.batch_size, rng, config.gamma)
            self._critic_step(
                critic_learning_rate,
                noise=rng.standard_normal((2, *shape), np.float32),
                uniform_actions=rng.uniform(-1, 1, shape),
                conservative_weight=conservative_weight,
                ent_coef=actor.ent_coef,
                **batch,
            )
            self._polyak_update(config.tau)
            self._actor_step(
                learning_rate,
                observation=batch["observation"],
                noise=rng.standard_normal(batch["action"].shape, np.float32),
                ent_coef=actor.ent_coef,
                target_entropy=actor.target_entropy,
            )
        sampler.count_updates(config.updates_per_iteration)
        return (
            self._actor_step.pop_metrics()
            | self._critic_step.pop_metrics()
            | {"learning_rate": learning_rate}
        )

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        uniform_actions: Tensor,
        conservative_weight: Tensor,
        ent_coef: Tensor,
    ) -> LossAndMetrics:
        """Equation 4, summed over the two critics."""
        rows, samples, sample = len(action), self._config.n_action_samples, self._actor.sample_with_log_prob
        with torch.no_grad():
            actions, log_probs = sample(observation.repeat(samples, 1), noise[0])
            next_actions, next_log_probs = sample(next_observation.repeat(samples, 1), noise[1])
            next_q = self._target_critics.minimum(next_observation, next_actions[:rows])
            if self._config.backup_entropy:
                next_q = next_q - self._actor.temperature(next_observation, ent_coef) * next_log_probs[:rows]
            target = reward + discount * next_q
        uniform_log_probs = torch.full_like(log_probs, -action.shape[1] * math.log(2))
        log_density = torch.cat([log_probs, next_log_probs, uniform_log_probs]).view(-1, rows)
        twins = self._critics(
            observation.repeat(1 + 3 * samples, 1),
            torch.cat([action, actions, next_actions, uniform_actions]),
        )
        q_values = torch.stack(twins, dim=1).view(-1, rows, 2)
        dataset_q, sampled_q = q_values[0], q_values[1:]
        td_loss = self._config.td_coef * (dataset_q - target[:, None]).square().sum(dim=1).mean()
        gap = (importance_sampled_logsumexp(sampled_q, log_density[:, :, None]) - dataset_q).sum(dim=1).mean()
        loss = td_loss + conservative_weight * gap
        return loss, {"critic_loss": td_loss, "conservative_gap": gap / 2, "q_value": dataset_q.mean()}

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> LossAndMetrics:
        """SAC's."""
        action, log_prob = self._actor.sample_with_log_prob(observation, noise)
        temperature = self._actor.temperature(observation, ent_coef)
        value = self._critics.minimum(observation, action)
        log_temperature = self._actor.learned_log_temperature(observation)
        return soft_actor_loss(log_prob, value, temperature, log_temperature, target_entropy)

    def policy(self) -> Policy:
        return self._actor.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._actor.stochastic_policy(rng)
