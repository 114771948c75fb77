"""An algorithm of one's own, in plain torch: REINFORCE (Williams 1992), with normalized returns."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import nn

import rlcore


class Config(rlcore.DiscountedConfig):
    learning_rate: float = rlcore.hyperparameter(0.01, "Learning rate of Adam.", gt=0, le=1, basic=True)
    n_steps: int = rlcore.hyperparameter(
        500, "Rollout length, in steps of each environment.", ge=2, basic=True
    )
    width: int = rlcore.hyperparameter(32, "Width of the hidden layer.", ge=1, le=1024, shapes_state=True)


class Actor:
    """With a generator it explores, and without one it takes the likeliest action."""

    def __init__(self, network: nn.Module, rng: np.random.Generator | None = None) -> None:
        self._network, self._rng = network, rng

    @torch.no_grad()
    def act(self, observation: Any, memory: Any) -> rlcore.Decision:
        logits = self._network(torch.tensor(observation)).numpy()
        noise = self._rng.gumbel(size=logits.shape) if self._rng else 0
        return rlcore.Decision((logits + noise).argmax(axis=1))


class Reinforce:
    name = "reinforce"
    summary = "The plainest policy gradient."
    Config = Config
    spaces = rlcore.Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets: dict[str, rlcore.Preset] = {}

    def __init__(self, config: Any, context: rlcore.Context) -> None:
        self._config = config
        self.networks = nn.Sequential(
            nn.Linear(context.observation_size, config.width),
            nn.Tanh(),
            nn.Linear(config.width, context.actions.choices[0]),
        )
        self._optimizer = torch.optim.Adam(self.networks.parameters())
        self._rng = context.generator("actions")
        # All that a snapshot saves. `rldeck check` names whatever is missing here.
        self.state = rlcore.TrainingState(networks=self.networks, optimizer=self._optimizer, rng=self._rng)

    def iterate(self, sampler: rlcore.Sampler) -> dict[str, float]:
        steps = sampler.steps(Actor(self.networks, self._rng), self._config.n_steps)
        returns, ended = sampler.normalizer.rewards(steps.reward).copy(), steps.terminated | steps.truncated
        for time in reversed(range(len(returns) - 1)):
            returns[time] += self._config.gamma * returns[time + 1] * ~ended[time]
        advantage = torch.tensor((returns - returns.mean()) / (returns.std() + 1e-8))

        logits = self.networks(torch.tensor(sampler.normalizer.observations(steps.observation)))
        distribution = torch.distributions.Categorical(logits=logits)
        loss = -(distribution.log_prob(torch.tensor(steps.action[..., 0])) * advantage).mean()
        # Set each time, since the optimizer's saved state would undo a fork's new rate.
        self._optimizer.param_groups[0]["lr"] = self._config.learning_rate
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return {"policy_loss": loss.item(), "entropy": distribution.entropy().mean().item()}

    def policy(self) -> rlcore.Policy:
        return Actor(self.networks)
