"""Model-agnostic meta-learning (Finn et al. 2017, arXiv:1703.03400), with TRPO as its outer step.

Learn weights from which one step of the vanilla policy gradient does well on any task. The outer step
differentiates through that one, and bounds how far the adapted policies move.

Departures: the inner objective uses probability ratios (Rothfuss et al. 2019), so it stays right as the
outer step moves the weights. Products with the Hessian are exact, where the paper takes differences.
"""

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.maml import MetaGradient, MetaGradientConfig
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.protocols import Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.optim import trust_region
from rlcore.optim.trust_region import TrustRegionConfig


@defaults(n_envs=16, cg_max_steps=10, cg_damping=1e-2)
class MAMLTRPOConfig(TrustRegionConfig, MetaGradientConfig):
    eager_only = True


@register_algorithm
class MAMLTRPO:
    name = "maml-trpo"
    summary = "Learns weights that one gradient step adapts to a new task."
    Config = MAMLTRPOConfig
    spaces = Spaces()
    step_unit = "steps"
    needs_tasks = True
    presets = {POINT_NAVIGATION: Preset(200_000, {"gamma": 0.9})}

    def __init__(self, config: MAMLTRPOConfig, context: Context) -> None:
        self._config, self._context, self._meta = config, context, MetaGradient(config, context)
        self.networks = self._meta.actor
        self._state = TrainingState(networks=self.networks, rng=self._meta.rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        stages, figures = self._meta.collect(sampler)
        last = stages[-1]
        with torch.no_grad():
            _, old = self._meta.after(stages)

        def gain_and_divergence() -> tuple[Tensor, Tensor]:
            ratio, new = self._meta.after(stages)
            divergence = vmap(self.networks.distribution.divergence)(*old, *new)
            gain, distance = (
                (last.weight * own).sum(dim=1).mean() for own in ((ratio - 1) * last.advantage, divergence)
            )
            return gain, distance

        target_kl = self._context.scheduled("target_kl", sampler.steps_taken)
        parameters = list(self.networks.parameters())
        return figures | trust_region.improve(gain_and_divergence, parameters, self._config, target_kl)

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        return self._meta.adapt(sampler, rng)

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
