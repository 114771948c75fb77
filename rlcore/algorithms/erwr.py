"""Episodic reward-weighted regression (Peters and Schaal 2007; Kober and Peters 2009).

Collect whole episodes, then fit the policy to its own actions, each weighted by the return that followed
it. This is expectation-maximization, so there is no critic.

Departures: a network fitted with Adam, where the papers solve for a linear policy. Weights are
exponentials of standardized returns, so that rewards may have any sign and scale.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import StochasticActor
from rlcore.algorithms.common.config import EpisodicConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import policy_gradient_loss
from rlcore.algorithms.common.rollouts import random_minibatches
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.state import TrainingState
from rlcore.data.returns import discounted_cumsum
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics

# One lucky step must not outweigh all the others.
MAX_Z_SCORE = 3.0


class ERWRConfig(EpisodicConfig):
    n_episodes: Count = hyperparameter(
        20, "Episodes that are collected before each fit.", ge=1, le=10**5, basic=True
    )
    gamma: hp.Gamma = 0.99
    temperature: Real = hyperparameter(
        1.0, "Temperature of the weights. Lower values favour the best returns.", ge=0.01, le=100, basic=True
    )
    learning_rate: hp.LearningRate = 1e-3
    fit_steps: hp.FitSteps = 50
    batch_size: hp.FitBatchSize = 256


def return_weights(rewards: Sequence[Array], gamma: float, temperature: float) -> Array:
    """For each step of each episode in turn."""
    returns = np.concatenate(
        [discounted_cumsum(episode, np.full(len(episode), gamma)) for episode in rewards]
    )
    z_scores = ((returns - returns.mean()) / (returns.std() + 1e-8)).clip(max=MAX_Z_SCORE)
    return np.asarray(np.exp((z_scores - z_scores.max()) / temperature))


@register_algorithm
class ERWR:
    name = "erwr"
    summary = "Imitates its own best episodes, with no critic. For short episodes, and as a baseline."
    Config = ERWRConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    presets = load_presets(name)

    def __init__(self, config: ERWRConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = StochasticActor(config, context, config.log_std_init).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self._rng = context.generator("actions")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        trajectories = sampler.trajectories(self.networks.stochastic_policy(self._rng), config.n_episodes)
        observations, actions, rewards = zip(*trajectories, strict=True)
        observation = sampler.normalizer.observations(np.concatenate(observations))
        weight = return_weights(rewards, config.gamma, config.temperature)

        data = {
            "observation": observation,
            "action": np.concatenate(actions),
            "weight": weight / weight.mean(),
        }
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for minibatch in random_minibatches(data, config.fit_steps, config.batch_size, self._rng):
            self._step(learning_rate, **minibatch)
        effective_share = float(1 / np.square(data["weight"]).mean())
        return self._step.pop_metrics() | {"effective_share": effective_share, "learning_rate": learning_rate}

    def _loss(self, observation: Tensor, action: Tensor, weight: Tensor) -> LossAndMetrics:
        """Weighted maximum likelihood."""
        log_prob, entropy = self.networks.log_prob_and_entropy(observation, action)
        loss = policy_gradient_loss(log_prob, weight)
        return loss, {"policy_loss": loss, "entropy": entropy.mean()}

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng)
