"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905).

Twin critics learn the return plus an entropy bonus. The actor climbs the smaller of the two, and
the temperature moves to hold the policy's entropy at a target. MTSAC (Yu et al. 2019,
arXiv:1910.10897) has one for each task, so that mastering an easy task ends no exploring in a hard one.

Departures: the temperature's loss is on its logarithm, and it shares the actor's gradient step.
Entropy is measured with actions scaled from -1 to 1. MTSAC draws each episode's task at random, into
one replay.
"""

from collections.abc import Iterator

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import weighted_mean
from rlcore.algorithms.common.soft_actor import SoftActor, TwinCritics
from rlcore.algorithms.common.soft_learning import SoftConfig, SoftLearning
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.errors import Problem
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.optim.gradient_step import PRIORITY


class SACConfig(SoftConfig):
    temperature_per_task: bool = hyperparameter(
        False, "Learn a temperature for each task of a family. Needs observe_task.", shapes_state=True
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.temperature_per_task and not env.observes_task:
            yield Problem("temperature_per_task", "Needs a task family, and observe_task: true.")


@register_algorithm
class SAC:
    name = "sac"
    summary = (
        "A sturdy first choice for bounded continuous actions. Needs few steps, and computes much for each."
    )
    Config = SACConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    presets = {
        "Pendulum-v1": Preset(20_000, {"learning_rate": 1e-3, "net_arch": [64, 64]}),
        # The settings of Tianshou's MuJoCo benchmark.
        "HalfCheetah-v5": Preset(
            100_000, {"learning_rate": 1e-3, "ent_coef": 0.2, "learning_starts": 10_000}
        ),
    }

    def __init__(self, config: SACConfig, context: Context) -> None:
        self._actor = SoftActor(
            config, context, tasks=context.observed_tasks if config.temperature_per_task else 0
        )
        self._critics = critics = TwinCritics(config, context)
        self._learning = SoftLearning(
            config, context, self._actor, critics, self._critic_loss, critics.smaller
        )
        self.networks = self._learning.networks

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning = self._learning
        for _ in range(learning.collect(sampler)):
            learning.update_actor(sampler, learning.update_critics(sampler))
        return learning.figures(sampler)

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        ent_coef: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            next_action, bonus = self._actor.softly(next_observation, noise, ent_coef)
            next_value = torch.minimum(*self._learning.targets(next_observation, next_action))
            target = reward + discount * (next_value + bonus)
        first, second = self._critics(observation, action)
        loss = 0.5 * weighted_mean((first - target).square() + (second - target).square(), weight)
        error = 0.5 * ((first - target).abs() + (second - target).abs())
        return loss, {"critic_loss": loss, "q_value": first.mean(), PRIORITY: error}

    def policy(self) -> Policy:
        return self._actor.deterministic()

    def state_dict(self) -> State:
        return self._learning.state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._learning.state.load_state_dict(state)


register_variant(
    SAC,
    "mtsac",
    "SAC on all the tasks of a family at once, told which it is in, and with a temperature for each.",
    {"temperature_per_task": True},
    {
        POINT_NAVIGATION: Preset(
            40_000, {"net_arch": [64, 64], "learning_rate": 1e-3, "gamma": 0.9, "n_envs": 4}
        )
    },
    observes_task=True,
)
