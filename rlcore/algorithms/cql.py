"""Conservative Q-learning (Kumar et al. 2020, arXiv:2006.04779): SAC on a dataset, with wary critics.

Besides their usual error, the critics pay for valuing any action above the recorded one. So the actor
finds nothing to exploit outside the data. This is CQL(H), with a fixed weight: the soft maximum over
actions is estimated from uniform draws and from the policy's, here and at the next observation.

As in the authors' code, the critics' target has no entropy bonus.
"""

import math
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.offline import UPDATES_PER_ITERATION, OfflineConfig
from rlcore.algorithms.common.soft_actor import SoftActor, SoftActorConfig, TwinCritics
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.schedules import Coefficient, Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.networks import TargetNetwork, frozen_copy


@defaults(net_arch=(256, 256), learning_rate=1e-4)
class CQLConfig(OfflineConfig, SoftActorConfig):
    gamma: Real = hyperparameter(0.99, "Discount per step on future rewards.", ge=0, le=1, basic=True)
    critic_learning_rate: Rate = hyperparameter(3e-4, "The critic's step size.")
    conservative_weight: Coefficient = hyperparameter(
        5.0, "From plain SAC (0) to staying with the data.", basic=True
    )
    n_action_samples: Count = hyperparameter(10, "Actions drawn from each of three sources.", ge=1, le=1000)


def soft_maximum(values: Tensor, log_density: Tensor) -> Tensor:
    """The log of the integral of exp(Q), from actions drawn with these densities, along dimension 0."""
    return (values - log_density).logsumexp(dim=0) - math.log(len(values))


@register_algorithm
class CQL:
    name = "cql"
    summary = "Improves on a dataset of mixed quality, with no environment, by distrusting unseen actions."
    Config = CQLConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "updates"
    needs_dataset = True
    presets = {
        "Pendulum-v1": Preset(
            20_000,
            {
                "net_arch": [64, 64],
                "activation": "tanh",
                "learning_rate": "lin_1e-3",
                "critic_learning_rate": "lin_2e-3",
                "gamma": 0.95,
                "tau": 0.02,
                "conservative_weight": 0.1,
                "n_action_samples": 2,
            },
        )
    }

    def __init__(self, config: CQLConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actor, self._critics = SoftActor(config, context), TwinCritics(config, context)
        self._targets = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._targets}
        )
        self.networks.to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(
            self.networks, self._actor, partial(self._actor.loss, self._critics.smaller)
        )
        self._lagging, self._rng = TargetNetwork(self._targets, self._critics), context.generator("batches")
        self._state = TrainingState(
            networks=self.networks, critic_step=self._critic_step, actor_step=self._actor_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, actor, rng = self._config, self._actor, self._rng
        learning_rate, critic_rate, weight = (
            self._context.scheduled(name, sampler.steps_taken)
            for name in ("learning_rate", "critic_learning_rate", "conservative_weight")
        )
        draws = (config.n_action_samples * config.batch_size, actor.actions)
        for _ in range(UPDATES_PER_ITERATION):
            batch = sampler.recordings.sample(config.batch_size, sampler.normalizer, rng, config.gamma)
            noise, anywhere = rng.standard_normal((2, *draws), np.float32), rng.uniform(-1, 1, draws)
            self._critic_step(critic_rate, noise=noise, anywhere=anywhere, weight=weight, **batch._asdict())
            self._lagging.move(config.tau)
            self._actor_step(
                learning_rate,
                observation=batch.observation,
                noise=rng.standard_normal(batch.action.shape, np.float32),
                ent_coef=actor.ent_coef,
                target_entropy=actor.target_entropy,
            )
        sampler.count_updates(UPDATES_PER_ITERATION)
        return self._actor_step.means() | self._critic_step.means() | {"learning_rate": learning_rate}

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        anywhere: Tensor,
        weight: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        rows, samples = len(action), self._config.n_action_samples
        with torch.no_grad():
            here, density_here = self._actor(observation.repeat(samples, 1), noise[0])
            there, density_there = self._actor(next_observation.repeat(samples, 1), noise[1])
            target = reward + discount * self._targets.smaller(next_observation, there[:rows])
        uniform = torch.full_like(density_here, -action.shape[1] * math.log(2))
        log_density = torch.cat([density_here, density_there, uniform]).view(-1, rows)
        both = self._critics(
            observation.repeat(1 + 3 * samples, 1), torch.cat([action, here, there, anywhere])
        )
        values = torch.stack(both, dim=1).view(-1, rows, 2)
        recorded, drawn = values[0], values[1:]
        error = 0.5 * (recorded - target[:, None]).square().sum(dim=1).mean()
        gap = (soft_maximum(drawn, log_density[:, :, None]) - recorded).sum(dim=1).mean()
        return error + weight * gap, {
            "critic_loss": error,
            "conservative_gap": gap / 2,
            "q_value": recorded.mean(),
        }

    def policy(self) -> Policy:
        return self._actor.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
