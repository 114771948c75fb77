"""Model-agnostic meta-learning (Finn et al. 2017, arXiv:1703.03400), with PPO or VPG as its outer step.

Learn weights from which one step of the vanilla policy gradient does well on any task. The outer step
differentiates through that inner one. The first epoch clips nothing, so with one epoch it is VPG.

Departure: the inner objective uses probability ratios (Rothfuss et al. 2019), so it stays right in
later epochs.
"""

from typing import ClassVar

import numpy as np
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import EpisodicConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import clipped_surrogate
from rlcore.algorithms.common.maml import InnerLoop, TaskBatch
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics


class MAMLPPOConfig(EpisodicConfig):
    eager_only = True
    has_training_mode = False
    # Not a hyperparameter here: the outer step must repeat the inner one exactly.
    dropout: ClassVar[float] = 0.0  # type: ignore[misc]

    n_envs: hp.NEnvs = 16
    n_episodes: hp.TaskEpisodes = 10
    inner_learning_rate: hp.InnerLearningRate = 0.1
    inner_steps: hp.InnerSteps = 1
    gae_lambda: hp.GAELambda = 1.0
    learning_rate: hp.LearningRate = 1e-3
    n_epochs: hp.NEpochs = 5
    clip_range: hp.ClipRange = 0.2


@register_algorithm
class MAMLPPO:
    name = "maml-ppo"
    summary = "MAML with PPO's cheaper outer step."
    Config = MAMLPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    needs_tasks = True
    presets = load_presets(name)

    def __init__(self, config: MAMLPPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._inner_loop = InnerLoop(
            config,
            context,
            config.n_episodes,
            config.inner_learning_rate,
            config.inner_steps,
            config.gae_lambda,
        )
        self.networks = self._inner_loop.actor
        self._rng = context.generator("actions")
        # Not inputs of the gradient step, which would keep a buffer for each length of episode.
        self._batches: list[TaskBatch] = []
        self._step = context.gradient_step(self.networks, self.networks, self._outer_loss)
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        self._batches, metrics = self._inner_loop.collect(sampler, self._rng)
        learning_rate, clip_range = self._context.schedules(
            sampler.steps_taken, "learning_rate", "clip_range"
        ).values()
        for _ in range(self._config.n_epochs):
            self._step(learning_rate, clip_range=clip_range)
        self._batches = []
        return metrics | self._step.pop_metrics() | {"learning_rate": learning_rate}

    def _outer_loss(self, clip_range: Tensor) -> LossAndMetrics:
        """The clipped objective of the adapted policies, with all tasks weighted equally."""
        (ratio, _), last = self._inner_loop.post_adaptation(self._batches), self._batches[-1]
        loss = -(last.weight * clipped_surrogate(ratio, last.advantage, clip_range)).sum(dim=1).mean()
        return loss, {"policy_loss": loss}

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        return self._inner_loop.adapt(sampler, rng)

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()


register_variant(
    MAMLPPO,
    "maml-vpg",
    "MAML with one vanilla policy gradient step as its outer step. Choose it to teach with.",
    defaults={"n_epochs": 1, "learning_rate": 3e-3},
)
