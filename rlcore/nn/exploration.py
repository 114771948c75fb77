"""Ways to explore whose noise lasts longer than a step.

What lasts is kept in the policy's memory, which the sampler saves, and clears when an episode begins.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, State
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import frozen_copy

# The Ornstein-Uhlenbeck pull of Lillicrap et al. 2016.
OU_THETA = 0.15
# Parameter noise, as in Plappert et al. 2018.
FIRST_SCALE, SCALE_FACTOR, ADAPT_EVERY = 0.01, 1.01, 10
SMALLEST_VARIANCE = 1e-6


def ornstein_uhlenbeck(previous: Array, deviation: float, white: Array) -> Array:
    """The next value of a process that settles at this deviation, from standard normal noise."""
    kept = 1 - OU_THETA
    return np.asarray(kept * previous + deviation * (1 - kept**2) ** 0.5 * white)


class StateDependentConfig(AlgorithmConfig):
    use_sde: bool = hyperparameter(
        False, "Explore with smooth noise that is a function of the state (gSDE).", shapes_state=True
    )
    sde_sample_freq: Count = hyperparameter(
        4, "Steps between draws of the noise's weights.", ge=1, le=10**6, only_with={"use_sde": True}
    )


def state_dependent_log_std(features: Tensor, log_std: Tensor) -> Tensor:
    """Of `features @ weights`, where each weight is Gaussian with its own `log_std` (Raffin et al. 2021)."""
    return 0.5 * (features.square() @ (2 * log_std).exp() + SMALLEST_VARIANCE).log()


def state_dependent_noise(
    features: Array, std: Array, memory: Array | None, lifetime: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The noise, and the next memory: each copy's steps until a new draw, then its standardised weights."""
    memory = np.zeros((len(features), 1 + std.size), np.float32) if memory is None else memory.copy()
    if len(due := np.flatnonzero(memory[:, 0] <= 0)):
        memory[due, 0], memory[due, 1:] = lifetime, rng.standard_normal((len(due), std.size))
    memory[:, 0] -= 1
    weights = memory[:, 1:].reshape(-1, *std.shape) * std
    return (features[:, :, None] * weights).sum(axis=1), memory


class ParameterNoise:
    """A network with noise on its weights, drawn when the first copy begins an episode.

    Departure from Plappert et al. 2018 (arXiv:1706.01905): the network has no layer normalisation.
    """

    def __init__(self, network: nn.Module, device: torch.device, rng: np.random.Generator) -> None:
        self._network, self._device, self._rng = network, device, rng
        self._acting, self._trial = frozen_copy(network), frozen_copy(network)
        self._predict = Predictor(self._acting, device)
        self.scale = FIRST_SCALE

    def __call__(self, observation: Array, memory: Array | None) -> tuple[Array, Array]:
        """The output, and the next memory."""
        if memory is None or not memory[0].any():
            self._perturb(self._acting)
        return self._predict(observation), np.ones((len(observation), 1), np.float32)

    @torch.no_grad()
    def adapt(self, observation: Any, distance: Callable[[Tensor, Tensor], Tensor], wanted: float) -> None:
        """Moves the scale towards one at which clean and noisy outputs lie `wanted` apart."""
        self._perturb(self._trial)
        batch = torch.as_tensor(observation, device=self._device).clone()
        too_far = distance(self._network(batch), self._trial(batch)).item() > wanted
        # A policy that no noise can move must not drive the scale to infinity.
        self.scale = self.scale / SCALE_FACTOR if too_far else min(self.scale * SCALE_FACTOR, 10.0)

    @torch.no_grad()
    def _perturb(self, copy: nn.Module) -> None:
        for noisy, clean in zip(copy.parameters(), self._network.parameters(), strict=True):
            white = torch.from_numpy(self._rng.standard_normal(clean.shape, np.float32)).to(self._device)
            torch.add(clean, white, alpha=self.scale, out=noisy)

    def state_dict(self) -> State:
        return {"scale": self.scale, "weights": self._acting.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.scale = state["scale"]
        self._acting.load_state_dict(state["weights"])
