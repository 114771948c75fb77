"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905).

Twin critics learn the return plus an entropy bonus. The actor climbs the smaller of the two, and
the temperature moves to hold the policy's entropy at a target.

Departures: the temperature's loss is on its logarithm, and it shares the actor's gradient step.
Entropy is measured with actions scaled from -1 to 1.
"""

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.config import Preset
from rlcore.context import Context
from rlcore.envs.spaces import Spaces
from rlcore.families.experience import weighted_mean
from rlcore.families.soft_learning import SoftActor, SoftConfig, SoftLearning
from rlcore.gradient import PRIORITY
from rlcore.protocols import Policy, State
from rlcore.registry import register_algorithm
from rlcore.sampler import Sampler


class SACConfig(SoftConfig):
    pass


class TwinCritics(nn.Module):
    def __init__(self, config: SACConfig, context: Context) -> None:
        super().__init__()
        self.first, self.second = (context.network(config, 1, context.actions.continuous) for _ in range(2))

    def forward(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([observation, action], dim=1)
        return self.first(both)[:, 0], self.second(both)[:, 0]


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
        actor, self._critics = SoftActor(config, context), TwinCritics(config, context)
        self._learning = SoftLearning(config, context, actor, self._critics, self._critic_loss, self._value)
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
            next_action, bonus = self._learning.act_softly(next_observation, noise, ent_coef)
            next_value = torch.minimum(*self._learning.targets(next_observation, next_action))
            target = reward + discount * (next_value + bonus)
        first, second = self._critics(observation, action)
        loss = 0.5 * weighted_mean((first - target).square() + (second - target).square(), weight)
        error = 0.5 * ((first - target).abs() + (second - target).abs())
        return loss, {"critic_loss": loss, "q_value": first.mean(), PRIORITY: error}

    def _value(self, observation: Tensor, action: Tensor) -> Tensor:
        return torch.minimum(*self._critics(observation, action))

    def policy(self) -> Policy:
        return self._learning.policy()

    def state_dict(self) -> State:
        return self._learning.state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._learning.state.load_state_dict(state)
