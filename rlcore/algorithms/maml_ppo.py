"""Model-agnostic meta-learning (Finn et al. 2017, arXiv:1703.03400), with PPO or VPG as its outer step.

Learn weights from which one step of the vanilla policy gradient does well on any task. The outer step
differentiates through that one. On a first pass nothing is clipped, so with one pass it is VPG.

Departure: the inner objective uses probability ratios (Rothfuss et al. 2019), so it stays right on
later passes.
"""

import numpy as np
import torch
from torch import Tensor

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.maml import MetaGradient, MetaGradientConfig, Stage
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import POINT_NAVIGATION


class MAMLPPOConfig(MetaGradientConfig):
    eager_only = True

    learning_rate: Rate = hyperparameter(1e-3, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    n_epochs: Count = hyperparameter(5, "Passes over each rollout.", ge=1, le=1000)
    clip_range: Rate = hyperparameter(0.2, "How far from 1 a probability ratio is still rewarded.")


@register_algorithm
class MAMLPPO:
    name = "maml-ppo"
    summary = "MAML with PPO's cheaper outer step."
    Config = MAMLPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    needs_tasks = True
    presets = {POINT_NAVIGATION: Preset(300_000, {"gamma": 0.9})}

    def __init__(self, config: MAMLPPOConfig, context: Context) -> None:
        self._config, self._context, self._meta = config, context, MetaGradient(config, context)
        self.networks = self._meta.actor
        # Not inputs of the step, which would keep room for each length that episodes come to.
        self._stages: list[Stage] = []
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._meta.rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        self._stages, figures = self._meta.collect(sampler)
        learning_rate, clip_range = (
            self._context.scheduled(name, sampler.steps_taken) for name in ("learning_rate", "clip_range")
        )
        for _ in range(self._config.n_epochs):
            self._step(learning_rate, clip_range=clip_range)
        self._stages = []
        return figures | self._step.means() | {"learning_rate": learning_rate}

    def _loss(self, clip_range: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        (ratio, _), last = self._meta.after(self._stages), self._stages[-1]
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
        gain = torch.minimum(ratio * last.advantage, clipped * last.advantage)
        loss = -(last.weight * gain).sum(dim=1).mean()
        return loss, {"policy_loss": loss}

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        return self._meta.adapt(sampler, rng)

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


register_variant(
    MAMLPPO,
    "maml-vpg",
    "MAML with one plain gradient as its outer step. Choose it to teach with.",
    {"n_epochs": 1, "learning_rate": 3e-3},
    {POINT_NAVIGATION: Preset(500_000, {"gamma": 0.9})},
)
