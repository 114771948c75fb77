"""What the loop gives an algorithm to build itself with."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from rlcore import schedules
from rlcore.envs.spaces import ActionCodec
from rlcore.gradient import GradientStep, Loss
from rlcore.randomness import generator
from rlcore.spec.plan import Plan


@dataclass(frozen=True)
class Context:
    observation_size: int
    actions: ActionCodec
    device: torch.device
    _plan: Plan
    _compiled: bool

    def generator(self, name: str) -> np.random.Generator:
        """A random stream fixed by the run's seed and `name`. The algorithm saves it with its state."""
        return generator(self._plan.seed, "algorithm", name)

    def gradient_step(
        self, networks: nn.Module, trained: nn.Module, loss: Loss, epsilon: float = 1e-8
    ) -> GradientStep:
        """An Adam step in the run's execution mode. Move `networks` to the device first."""
        return GradientStep(networks, trained, loss, self._compiled, epsilon)

    def progress(self, step: int, *settings: str) -> float:
        """From 0 to 1 along a schedule that depends on these settings."""
        return self._plan.progress(step, *settings)

    def scheduled(self, setting: str, step: int) -> float:
        """The value of a constant or linear setting at `step`."""
        return schedules.value(self._plan.spec.params[setting], self.progress(step, setting))
