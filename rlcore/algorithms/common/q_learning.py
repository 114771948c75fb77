"""What methods that learn the values of discrete actions share: a lagging target and epsilon-greedy play."""

from collections.abc import Callable
from typing import Any, Generic

import numpy as np
from torch import Tensor, nn

from rlcore.algorithms.common.config import defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import Experience, ExperienceConfig
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.data.sampler import Sampler
from rlcore.nn.networks import Network, TargetNetwork, frozen_copy
from rlcore.nn.policies import StatelessPolicy
from rlcore.optim.gradient_step import Loss

EXPLORATION = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction")

# Presets that the family shares.
CARTPOLE = {
    "net_arch": [128, 128],
    "learning_rate": "lin_2e-3_to_1e-4",
    "buffer_size": 100_000,
    "n_steps": 5,
    "learning_starts": 1000,
    "train_freq": 250,
    "gradient_steps": 125,
    "target_update_interval": 250,
}
# Mnih et al. 2015, with a tenth of their buffer, since each transition holds four frames.
ATARI = {
    "net_arch": [512],
    "clip_rewards": True,
    "buffer_size": 100_000,
    "learning_starts": 20_000,
    "learning_rate": 1e-4,
    "batch_size": 32,
    "train_freq": 4,
    "target_update_interval": 8000,
}


class GreedyConfig(ExperienceConfig):
    exploration_initial_eps: Real = hyperparameter(1.0, "Share of random actions at the start.", ge=0, le=1)
    exploration_final_eps: Real = hyperparameter(0.05, "Share of random actions in the end.", ge=0, le=1)
    exploration_fraction: Real = hyperparameter(
        0.1, "Share of the budget over which random actions fall.", gt=0, le=1, basic=True
    )


@defaults(learning_rate=5e-4, batch_size=64)
class QConfig(GreedyConfig):
    target_update_interval: Count = hyperparameter(
        500, "Steps between updates of the target network.", ge=1, le=10**9
    )
    tau: Real = hyperparameter(1.0, "How far the target network moves at each update. 1 copies.", gt=0, le=1)
    double_q: bool = hyperparameter(
        True, "Pick the next action with the online network. Curbs overestimation."
    )
    dueling: bool = hyperparameter(
        False, "Learn a state's value apart from its actions' advantages.", shapes_state=True
    )
    max_grad_norm: Real = hyperparameter(
        10.0, "Gradients are scaled down to this norm. 0: never.", ge=0, le=10**6
    )


def by_action(output: Tensor, dueling: bool) -> Tensor:
    """With `dueling`, the first entry along the actions' axis is the state's value (Wang et al. 2016)."""
    if not dueling:
        return output
    value, advantage = output[:, :1], output[:, 1:]
    return value + advantage - advantage.mean(dim=1, keepdim=True)


class EpsilonGreedy:
    def __init__(self, config: GreedyConfig, context: Context, experience: Experience) -> None:
        self._config, self._context, self._experience = config, context, experience
        self.rng = context.generator("exploration")

    def epsilon(self, sampler: Sampler) -> float:
        config = self._config
        if self._experience.warming_up(sampler):
            return 1.0
        fallen = min(
            self._context.progress(sampler.steps_taken, *EXPLORATION) / config.exploration_fraction, 1.0
        )
        return config.exploration_initial_eps * (1 - fallen) + config.exploration_final_eps * fallen

    def policy(self, values: Callable[[Array], Array], sampler: Sampler) -> Policy:
        return StatelessPolicy(lambda seen: _choose(values(seen), self.epsilon(sampler), self.rng))


def _choose(values: Array, epsilon: float, rng: np.random.Generator) -> Array:
    action: Array = values.argmax(axis=1)
    for index, draw in enumerate(rng.random(len(action)).tolist()):
        if draw < epsilon:
            action[index] = rng.integers(values.shape[1])
    return action


class QLearning(Generic[Network]):
    def __init__(self, config: QConfig, context: Context, online: Network, loss: Loss) -> None:
        self._config = config
        self.target = frozen_copy(online)
        self.networks = nn.ModuleDict({"online": online, "target": self.target}).to(context.device)
        self.step = context.gradient_step(self.networks, online, loss)
        self._lagging = TargetNetwork(self.target, online)
        self.experience = Experience(config, context)
        self.greedy = EpsilonGreedy(config, context, self.experience)
        self.rng = self.greedy.rng
        self.parts = {
            "networks": self.networks,
            "step": self.step,
            "replay": self.experience.replay,
            "rng": self.rng,
        }

    def collect(self, sampler: Sampler, exploring: Policy) -> int:
        """Acts, moves the target as often as that made due, and gives the number of updates that are due."""
        before, interval = sampler.steps_taken, self._config.target_update_interval
        updates = self.experience.collect(sampler, exploring)
        if moves := sampler.steps_taken // interval - before // interval:
            self._lagging.move(1 - (1 - self._config.tau) ** moves)
        return updates

    def update(self, sampler: Sampler, **inputs: Any) -> Any:
        return self.experience.learn(sampler, self.step, self._config.max_grad_norm, **inputs)

    def figures(self, sampler: Sampler) -> dict[str, float]:
        figures = self.experience.figures(sampler, self.step)
        return figures and figures | {"epsilon": self.greedy.epsilon(sampler)}
