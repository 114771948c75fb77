"""Noise: Ornstein-Uhlenbeck, gSDE, parameter space noise, and that of target policy smoothing.

Noise that lasts beyond a step is in the policy's memory, which the sampler saves, and clears at each reset.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array, State
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import frozen_copy

# Parameter noise, as in Plappert et al. 2018.
INITIAL_SCALE, SCALE_FACTOR, ADAPT_EVERY = 0.01, 1.01, 10
MIN_VARIANCE = 1e-6


def ornstein_uhlenbeck(previous: Array, std: float, theta: float, noise: Array) -> Array:
    """The next value of a process with this stationary standard deviation, from standard normal noise."""
    decay = 1 - theta
    return np.asarray(decay * previous + std * (1 - decay**2) ** 0.5 * noise)


def clipped_gaussian_noise(
    shape: tuple[int, ...], std: float, clip: float, rng: np.random.Generator
) -> Array:
    return rng.normal(0, std, shape).clip(-clip, clip)


def gsde_log_std(features: Tensor, log_std: Tensor) -> Tensor:
    """Of `features @ weights`, where each weight is Gaussian with its own `log_std` (Raffin et al. 2021)."""
    return 0.5 * (features.square() @ (2 * log_std).exp() + MIN_VARIANCE).log()


def gsde_noise(
    features: Array, std: Array, memory: Array | None, sample_freq: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The noise, and the next memory: each env's steps until resampling, then its unit noise matrix."""
    memory = np.zeros((len(features), 1 + std.size), np.float32) if memory is None else memory.copy()
    if len(due := np.flatnonzero(memory[:, 0] <= 0)):
        memory[due, 0], memory[due, 1:] = sample_freq, rng.standard_normal((len(due), std.size))
    memory[:, 0] -= 1
    weights = memory[:, 1:].reshape(-1, *std.shape) * std
    return (features[:, :, None] * weights).sum(axis=1), memory


class ParameterNoise:
    """A network with noise on its weights, resampled when the first environment begins an episode.

    Departure from Plappert et al. 2018 (arXiv:1706.01905): layer normalization only with `layer_norm`.
    """

    def __init__(self, network: nn.Module, device: torch.device, rng: np.random.Generator) -> None:
        self._network, self._device, self._rng = network, device, rng
        self._perturbed, self._adaptive = frozen_copy(network), frozen_copy(network)
        self._predict = Predictor(self._perturbed, device)
        self.scale = INITIAL_SCALE

    def __call__(self, observation: Array, memory: Array | None) -> tuple[Array, Array]:
        """The output, and the next memory."""
        if memory is None or not memory[0].any():
            self._perturb(self._perturbed)
        return self._predict(observation), np.ones((len(observation), 1), np.float32)

    @torch.no_grad()
    def adapt(
        self, observation: Any, distance: Callable[[Tensor, Tensor], Tensor], target_distance: float
    ) -> None:
        """Moves the scale towards one at which the noise moves the outputs by `target_distance`."""
        self._perturb(self._adaptive)
        batch = torch.as_tensor(observation, device=self._device).clone()
        too_far = distance(self._network(batch), self._adaptive(batch)).item() > target_distance
        # A policy that no noise can move must not drive the scale to infinity.
        self.scale = self.scale / SCALE_FACTOR if too_far else min(self.scale * SCALE_FACTOR, 10.0)

    @torch.no_grad()
    def _perturb(self, copy: nn.Module) -> None:
        for noisy, clean in zip(copy.parameters(), self._network.parameters(), strict=True):
            if not clean.requires_grad:
                continue
            noise = torch.from_numpy(self._rng.standard_normal(clean.shape, np.float32)).to(self._device)
            torch.add(clean, noise, alpha=self.scale, out=noisy)
        for buffer, clean_buffer in zip(copy.buffers(), self._network.buffers(), strict=True):
            buffer.copy_(clean_buffer)

    def state_dict(self) -> State:
        return {"scale": self.scale, "weights": self._perturbed.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.scale = state["scale"]
        self._perturbed.load_state_dict(state["weights"])
