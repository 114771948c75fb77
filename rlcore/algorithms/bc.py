"""Behaviour cloning (Pomerleau 1991): maximize the likelihood of a dataset's actions.

It reads no reward, so it copies mistakes as faithfully as skill. Its network is PPO's actor.
"""

import numpy as np
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import StochasticActor
from rlcore.algorithms.common.config import OfflineConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics


class BCConfig(OfflineConfig):
    critic_key = ""

    learning_rate: hp.LearningRate = 1e-3
    batch_size: hp.BatchSize = 256
    activation: hp.Activation = "tanh"
    ortho_init: hp.OrthoInit = True
    log_std_init: hp.LogStdInit = 0.0


@register_algorithm
class BC:
    name = "bc"
    summary = "Behaviour cloning of a dataset's actions. A robust first choice where they are an expert's."
    Config = BCConfig
    spaces = Spaces()
    step_unit = "updates"
    needs_dataset = True
    presets = load_presets(name)

    def __init__(self, config: BCConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = StochasticActor(config, context, config.log_std_init).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self._rng = context.generator("batches")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(config.updates_per_iteration):
            batch = sampler.sample_dataset(config.batch_size, self._rng)
            self._step(learning_rate, observation=batch["observation"], action=batch["action"])
        sampler.count_updates(config.updates_per_iteration)
        return self._step.pop_metrics() | {"learning_rate": learning_rate}

    def _loss(self, observation: Tensor, action: Tensor) -> LossAndMetrics:
        log_prob, entropy = self.networks.log_prob_and_entropy(observation, action)
        loss = -log_prob.mean()
        return loss, {"policy_loss": loss, "entropy": entropy.mean()}

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng)
