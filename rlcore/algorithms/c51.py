"""Categorical DQN (Bellemare et al. 2017, arXiv:1707.06887), and Rainbow (Hessel et al. 2018).

Learn the whole distribution of each action's return, as probabilities on fixed atoms. A target is
the next distribution, shifted and shrunk by the reward and the discount, then shared out between
the nearest atoms. Rainbow turns on every refinement that is a setting here.

Departure: the dueling streams share all layers but the last.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import weighted_mean
from rlcore.algorithms.common.q_learning import ATARI, CARTPOLE, QConfig, QLearning, by_action
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.networks import predict
from rlcore.nn.noisy_layers import NoisyNetwork
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY


@defaults(double_q=False)
class C51Config(QConfig):
    n_atoms: Count = hyperparameter(51, "Returns that get a probability.", ge=2, le=1000, shapes_state=True)
    v_min: Real = hyperparameter(-10.0, "The lowest discounted return.", basic=True, shapes_state=True)
    v_max: Real = hyperparameter(10.0, "The highest discounted return.", basic=True, shapes_state=True)
    noisy: bool = hyperparameter(False, "Explore by learned noise in the hidden layers.", shapes_state=True)

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.v_max <= self.v_min:
            yield Problem("v_max", f"Must be above v_min, which is {self.v_min:g}.")


class Categorical(nn.Module):
    atoms: Tensor

    def __init__(self, config: C51Config, context: Context) -> None:
        super().__init__()
        self.dueling = config.dueling
        outputs = (context.actions.choices[0] + config.dueling) * config.n_atoms
        self.layers = NoisyNetwork(context.network(config, outputs), config.noisy)
        self.register_buffer("atoms", torch.linspace(config.v_min, config.v_max, config.n_atoms))

    def logits(self, observation: Tensor, white: Tensor | None) -> Tensor:
        """(row, action, atom)."""
        return by_action(self.layers(observation, white).unflatten(1, (-1, len(self.atoms))), self.dueling)

    def mean(self, logits: Tensor) -> Tensor:
        return (logits.softmax(dim=-1) * self.atoms).sum(dim=-1)

    def forward(self, observation: Tensor, white: Tensor | None = None) -> Tensor:
        return self.mean(self.logits(observation, white))


def project(probabilities: Tensor, returns: Tensor, atoms: Tensor) -> Tensor:
    """Equation 7 of the paper. Unlike its algorithm 1, it loses nothing when a return is on an atom."""
    distance = (returns.clamp(atoms[0], atoms[-1]).unsqueeze(1) - atoms.unsqueeze(1)).abs()
    share = (1 - distance / (atoms[1] - atoms[0])).clamp(min=0)
    return (share * probabilities.unsqueeze(1)).sum(dim=2)


C51_CARTPOLE = CARTPOLE | {"v_min": 0, "v_max": 100}


@register_algorithm
class C51:
    name = "c51"
    summary = "A steadier DQN that learns the spread of returns. You must know their lowest and highest."
    Config = C51Config
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(50_000, C51_CARTPOLE), "Atari": Preset(10_000_000, ATARI)}

    def __init__(self, config: C51Config, context: Context) -> None:
        self._config, self._context = config, context
        self._online = Categorical(config, context)
        self._learning = QLearning(config, context, self._online, self._loss)
        self.networks = self._learning.networks
        self._state = TrainingState(**self._learning.parts)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning = self._learning
        for _ in range(learning.collect(sampler, learning.greedy.policy(self._values, sampler))):
            learning.update(sampler, white=self._white(3))
        return learning.figures(sampler)

    def _white(self, passes: int) -> Array:
        return self._learning.rng.standard_normal((passes, self._online.layers.draws), np.float32)

    def _values(self, observation: Array) -> Array:
        white = torch.tensor(self._white(1)[0], device=self._context.device)
        return predict(partial(self._online, white=white), observation, self._context.device)

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        white: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        online = self._online
        with torch.no_grad():
            next_logits = self._learning.target.logits(next_observation, white[0])
            judge = online.logits(next_observation, white[1]) if self._config.double_q else next_logits
            following = pick(next_logits, online.mean(judge).argmax(dim=1)).softmax(dim=1)
            target = project(following, reward[:, None] + discount[:, None] * online.atoms, online.atoms)
        logits = pick(online.logits(observation, white[2]), action[:, 0])
        cross_entropy = -(target * logits.log_softmax(dim=1)).sum(dim=1)
        loss = weighted_mean(cross_entropy, weight)
        divergence = cross_entropy + torch.xlogy(target, target).sum(dim=1)
        return loss, {"loss": loss, "q_value": online.mean(logits).mean(), PRIORITY: divergence}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, lambda values: values.argmax(dim=1), self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


register_variant(
    C51,
    "rainbow",
    "The strongest of the DQN family on hard discrete tasks such as Atari: C51 with five more refinements.",
    {
        "double_q": True,
        "dueling": True,
        "noisy": True,
        "n_steps": 3,
        "replay": "prioritized",
        "prioritized_replay_alpha": 0.5,
        "exploration_initial_eps": 0.0,
        "exploration_final_eps": 0.0,
    },
    {
        "CartPole-v1": Preset(50_000, C51_CARTPOLE),
        "Atari": Preset(10_000_000, ATARI | {"learning_rate": 6.25e-5}),
    },
)
