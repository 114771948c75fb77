"""Categorical DQN (Bellemare et al. 2017, arXiv:1707.06887), and Rainbow (Hessel et al. 2018).

Off-policy. Learn each action's return distribution, as probabilities on fixed atoms. A target is the next
distribution, shifted by the reward and scaled by the discount, then projected back onto the atoms. Rainbow
turns on every extension that is a hyperparameter here.

Departures: C51 has Adam's usual epsilon, but the paper's in its Atari preset. Gradients are clipped. A noisy
network is evaluated without its noise.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OffPolicyConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import weighted_mean
from rlcore.algorithms.common.q_learning import EpsilonGreedy, dueling_q_values, greedy_action, q_network
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import select
from rlcore.nn.networks import PolyakUpdate, frozen_copy, predict
from rlcore.nn.noisy_layers import NoisyNetwork
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class C51Config(OffPolicyConfig):
    critic_key = ""
    # Runs that were stored without these.
    assumed_when_absent = {"encoder": "mlp", "dueling_layers": 0, "optimizer_args": {}}

    n_atoms: Count = hyperparameter(
        51, "Number of atoms in the return distribution.", ge=2, le=1000, shapes_state=True
    )
    v_min: Real = hyperparameter(
        -10.0, "Minimum of the support: the lowest discounted return.", basic=True, shapes_state=True
    )
    v_max: Real = hyperparameter(
        10.0, "Maximum of the support: the highest discounted return.", basic=True, shapes_state=True
    )
    noisy: bool = hyperparameter(
        False, "Noisy networks: exploration by learned noise on the weights.", shapes_state=True
    )
    learning_rate: hp.LearningRate = 5e-4
    batch_size: hp.BatchSize = 64
    target_update_interval: hp.TargetUpdateInterval = 500
    tau: hp.Tau = 1.0
    double_q: hp.DoubleQ = False
    dueling: hp.Dueling = False
    dueling_layers: hp.DuelingLayers = 1
    exploration_initial_eps: hp.InitialEpsilon = 1.0
    exploration_final_eps: hp.FinalEpsilon = 0.05
    exploration_fraction: hp.ExplorationFraction = 0.1
    max_grad_norm: hp.MaxGradNorm = 10.0
    terminal_on_life_loss: hp.TerminalOnLifeLoss = False

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.v_max <= self.v_min:
            yield Problem("v_max", f"Must be above v_min, which is {self.v_min:g}.")


class CategoricalQNetwork(nn.Module):
    atoms: Tensor

    def __init__(self, config: C51Config, context: Context) -> None:
        super().__init__()
        self.dueling, self.mask = config.dueling, context.action_mask
        self.layers = NoisyNetwork(q_network(config, context, config.n_atoms), config.noisy)
        self.register_buffer("atoms", torch.linspace(config.v_min, config.v_max, config.n_atoms))

    def logits(self, observation: Tensor, noise: Tensor | None) -> Tensor:
        """Shaped (row, action, atom)."""
        output: Tensor = self.layers(observation, noise).unflatten(1, (-1, len(self.atoms)))
        return dueling_q_values(output) if self.dueling else output

    def expected_return(self, logits: Tensor) -> Tensor:
        return (logits.softmax(dim=-1) * self.atoms).sum(dim=-1)

    def forward(self, observation: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.mask(self.expected_return(self.logits(observation, noise)), observation)


def categorical_projection(probabilities: Tensor, returns: Tensor, atoms: Tensor) -> Tensor:
    """Equation 7 of the paper. Unlike its algorithm 1, it loses no mass when a return is on an atom."""
    distance = (returns.clamp(atoms[0], atoms[-1]).unsqueeze(1) - atoms.unsqueeze(1)).abs()
    share = (1 - distance / (atoms[1] - atoms[0])).clamp(min=0)
    return (share * probabilities.unsqueeze(1)).sum(dim=2)


@register_algorithm
class C51:
    name = "c51"
    summary = "Distributional DQN, which is more stable. You must know the lowest and highest return."
    Config = C51Config
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: C51Config, context: Context) -> None:
        self._config, self._context = config, context
        self._online = CategoricalQNetwork(config, context)
        self._target = frozen_copy(self._online)
        self.networks = nn.ModuleDict({"online": self._online, "target": self._target}).to(context.device)
        self._step = context.gradient_step(self.networks, self._online, self._loss)
        self._polyak_update = PolyakUpdate(self._target, self._online)
        self._replay = ExperienceReplay(config, context)
        self._rng = context.generator("exploration")
        self._exploration = EpsilonGreedy(config, context, self._replay, self._rng)
        self.state = TrainingState(
            networks=self.networks, step=self._step, replay=self._replay, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, start = self._config, sampler.steps_taken
        updates = self._replay.collect(
            sampler, self._exploration.policy(partial(self._predict, self._rng), sampler)
        )
        self._polyak_update.at_intervals(
            config.tau, config.target_update_interval, start, sampler.steps_taken
        )
        if not updates:
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(updates):
            self._step(
                learning_rate,
                config.max_grad_norm,
                noise=self._noise(3, self._rng),
                **self._replay.sample(sampler),
            )
            self._replay.update_priorities(self._step)
        epsilon = self._exploration.epsilon(sampler)
        return self._step.pop_metrics() | {"learning_rate": learning_rate, "epsilon": epsilon}

    def _noise(self, passes: int, rng: np.random.Generator) -> Array:
        """For so many forward passes of a noisy network."""
        return rng.standard_normal((passes, self._online.layers.noise_size), np.float32)

    def _predict(self, rng: np.random.Generator, observation: Array) -> Array:
        noise = torch.tensor(self._noise(1, rng)[0], device=self._context.device)
        return predict(partial(self._online, noise=noise), observation, self._context.device)

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """The cross-entropy with the projected target. The priority is their KL divergence."""
        online = self._online
        with torch.no_grad():
            next_logits = self._target.logits(next_observation, noise[0])
            selector = online.logits(next_observation, noise[1]) if self._config.double_q else next_logits
            next_action = greedy_action(online.mask(online.expected_return(selector), next_observation))
            next_probabilities = select(next_logits, next_action).softmax(dim=1)
            returns = reward[:, None] + discount[:, None] * online.atoms
            target = categorical_projection(next_probabilities, returns, online.atoms)
        logits = select(online.logits(observation, noise[2]), action[:, 0])
        cross_entropy = -(target * logits.log_softmax(dim=1)).sum(dim=1)
        loss = weighted_mean(cross_entropy, weight)
        kl = cross_entropy + torch.xlogy(target, target).sum(dim=1)
        return loss, {"loss": loss, "q_value": online.expected_return(logits).mean(), PRIORITY: kl}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, greedy_action, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._exploration.final_policy(partial(self._predict, rng), rng)


register_variant(
    C51,
    "rainbow",
    "The strongest of the DQN family on hard discrete tasks such as Atari: C51 with five more extensions.",
    defaults={
        "optimizer_args": {"eps": 1.5e-4},
        "double_q": True,
        "dueling": True,
        "noisy": True,
        "n_steps": 3,
        "replay": "prioritized",
        "prioritized_replay_alpha": 0.5,
        "exploration_initial_eps": 0.0,
        "exploration_final_eps": 0.0,
    },
)
