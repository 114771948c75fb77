"""Model-agnostic meta-learning (Finn et al. 2017, arXiv:1703.03400), with TRPO as its outer step.

Learn weights from which one step of the vanilla policy gradient does well on any task. The outer step
differentiates through that inner one, and bounds the KL divergence of the adapted policies.

Departures: the inner objective uses probability ratios (Rothfuss et al. 2019), so it stays right as the
outer step moves the weights. Hessian-vector products are exact, where the paper takes finite differences.
"""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import EpisodicConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.maml import InnerLoop, TaskBatch
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.trust_region import trust_region_step


class MAMLTRPOConfig(EpisodicConfig):
    eager_only = True
    has_training_mode = False
    # Not hyperparameters here: the outer step is a natural gradient.
    optimizer: ClassVar[str] = ""  # type: ignore[misc]
    optimizer_args: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]
    weight_decay: ClassVar[None] = None  # type: ignore[misc]
    dropout: ClassVar[float] = 0.0  # type: ignore[misc]

    n_envs: hp.NEnvs = 16
    n_episodes: hp.TaskEpisodes = 10
    inner_learning_rate: hp.InnerLearningRate = 0.1
    inner_steps: hp.InnerSteps = 1
    gae_lambda: hp.GAELambda = 1.0
    target_kl: hp.TargetKL = 0.01
    cg_max_steps: hp.CGMaxSteps = 10
    cg_damping: hp.Damping = 1e-2
    line_search_max_iter: hp.LineSearchMaxIter = 10
    line_search_shrinking_factor: hp.LineSearchShrinkingFactor = 0.8


@register_algorithm
class MAMLTRPO:
    name = "maml-trpo"
    summary = "Meta-learns weights that one gradient step adapts to a new task."
    Config = MAMLTRPOConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    needs_tasks = True
    presets = load_presets(name)

    def __init__(self, config: MAMLTRPOConfig, context: Context) -> None:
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
        self.state = TrainingState(networks=self.networks, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        batches, metrics = self._inner_loop.collect(sampler, self._rng)
        with torch.no_grad():
            _, old_policies = self._inner_loop.post_adaptation(batches)
        target_kl = self._context.scheduled("target_kl", sampler.steps_taken)
        return metrics | trust_region_step(
            partial(self._surrogate_and_kl, batches, old_policies),
            self.networks,
            target_kl=target_kl,
            cg_max_steps=config.cg_max_steps,
            cg_damping=config.cg_damping,
            line_search_max_iter=config.line_search_max_iter,
            line_search_shrinking_factor=config.line_search_shrinking_factor,
        )

    def _surrogate_and_kl(
        self, batches: list[TaskBatch], old_policies: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Of the adapted policies, with all tasks weighted equally."""
        (ratio, policies), last = self._inner_loop.post_adaptation(batches), batches[-1]
        kl = vmap(self.networks.distribution.kl_divergence)(*old_policies, *policies)
        surrogate = (last.weight * ((ratio - 1) * last.advantage)).sum(dim=1).mean()
        return surrogate, (last.weight * kl).sum(dim=1).mean()

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        return self._inner_loop.adapt(sampler, rng)

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()
