"""What the loop gives an algorithm to build itself with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Space, flatdim
from torch import nn

from rlcore import schedules
from rlcore.envs.spaces import ActionCodec, stored_bytes
from rlcore.gradient import GradientStep, Loss
from rlcore.observation_rows import MirroredRows, ObservationRows
from rlcore.randomness import generator
from rlcore.replay import Replay
from rlcore.spec.plan import Plan


@dataclass(frozen=True)
class Context:
    observation_space: Space[Any]
    actions: ActionCodec
    device: torch.device
    _plan: Plan
    _compiled: bool

    @property
    def observation_size(self) -> int:
        return flatdim(self.observation_space)

    def generator(self, name: str) -> np.random.Generator:
        """A random stream fixed by the run's seed and `name`. The algorithm saves it with its state."""
        return generator(self._plan.seed, "algorithm", name)

    def gradient_step(
        self, networks: nn.Module, trained: nn.Module, loss: Loss, epsilon: float = 1e-8
    ) -> GradientStep:
        """An Adam step in the run's execution mode. Move `networks` to the device first."""
        return GradientStep(networks, trained, loss, self._compiled, epsilon)

    def replay(self, capacity: int, copies: int) -> Replay:
        """Its observations are mirrored on the GPU if they take at most half of the run's share."""
        space, device = self.observation_space, self.device
        rows: Callable[[int], ObservationRows] = partial(ObservationRows, space)
        if device.type == "cuda":
            share = (
                self._plan.spec.resources.gpu_share * torch.cuda.get_device_properties(device).total_memory
            )
            if capacity * stored_bytes(space) <= min(share, torch.cuda.mem_get_info()[0]) / 2:
                rows = partial(MirroredRows, space, device=device)
        return Replay(capacity, copies, self.actions.size, rows, self.generator("replay"))

    def progress(self, step: int, *settings: str) -> float:
        """From 0 to 1 along a schedule that depends on these settings."""
        return self._plan.progress(step, *settings)

    def scheduled(self, setting: str, step: int) -> float:
        """The value of a constant or linear setting at `step`."""
        return schedules.value(self._plan.spec.params[setting], self.progress(step, setting))
