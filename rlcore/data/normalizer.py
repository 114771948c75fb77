"""Running statistics that bring observations and rewards to a scale that networks can learn from."""

import copy
from typing import Self

import numpy as np
from torch import Tensor

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.optim.cuda import upload

CLIP = 10.0
EPSILON = 1e-8


class RunningMoments:
    """Mean and variance over all rows so far, merged batch by batch (Chan, Golub and LeVeque)."""

    def __init__(self, size: int, fixed: int = 0) -> None:
        """The last `fixed` columns keep a mean of 0 and a variance of 1, so they pass through."""
        self._fixed = slice(size - fixed, size)
        self.count = 0
        self.mean: Array = np.zeros(size)
        self.variance: Array = np.ones(size)

    def update(self, batch: Array) -> None:
        """Adds these rows to its `mean` and `variance`."""
        rows = batch.reshape(-1, self.mean.size).astype(np.float64)
        self.count += len(rows)
        weight = len(rows) / self.count
        shift = rows.mean(axis=0) - self.mean
        self.mean = self.mean + weight * shift
        self.variance = (1 - weight) * (self.variance + weight * shift**2) + weight * rows.var(axis=0)
        self.mean[self._fixed], self.variance[self._fixed] = 0, 1

    @property
    def deviation(self) -> Array:
        """The standard deviation, which is never 0."""
        return np.sqrt(self.variance + EPSILON)

    def state_dict(self) -> State:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}

    def load_state_dict(self, state: State) -> None:
        self.count, self.mean, self.variance = state["count"], state["mean"], state["variance"]


class Normalizer:
    """Normalizes observations and scales rewards, as Stable-Baselines3's `VecNormalize` does."""

    def __init__(
        self,
        n_envs: int,
        observation_size: int | None = None,
        gamma: float | None = None,
        clip_rewards: bool = False,
        mask_size: int = 0,
    ) -> None:
        """Without `observation_size` it leaves observations alone, and without `gamma` scales no reward."""
        self.observation_moments = None
        if observation_size is not None:
            self.observation_moments = RunningMoments(observation_size + mask_size, fixed=mask_size)
        self._gamma, self._clip_rewards = gamma, clip_rewards
        self._returns = RunningMoments(1)
        self._running_return: Array = np.zeros(n_envs)
        self._training = True

    def frozen(self) -> Self:
        """A view that shares the statistics and never updates them, for evaluation."""
        view = copy.copy(self)
        view._training = False
        return view

    def observations(self, raw: Array) -> Array:
        """As the policy sees them."""
        if self.observation_moments is None:
            return raw
        return _clipped((raw - self.observation_moments.mean) / self.observation_moments.deviation)

    def batch(self, raw: Array | Tensor) -> Array | Tensor:
        """As `observations`, for a batch that may be on a device."""
        if self.observation_moments is None:
            return raw
        if not isinstance(raw, Tensor):
            return self.observations(raw)
        moments = np.stack([self.observation_moments.mean, self.observation_moments.deviation])
        mean, deviation = upload(moments, raw.device)
        return raw.sub(mean).div(deviation).clamp(-CLIP, CLIP).float()

    def rewards(self, raw: Array) -> Array:
        """Scaled and clipped as the config asks."""
        reward = self._clip_reward(raw)
        return reward if self._gamma is None else _clipped(reward / self._returns.deviation[0])

    def _clip_reward(self, raw: Array) -> Array:
        return raw.clip(-1, 1) if self._clip_rewards else raw

    def update_observations(self, observations: Array) -> None:
        if self.observation_moments and self._training:
            self.observation_moments.update(observations)

    see, resting = update_observations, frozen

    def update(self, transitions: Transitions) -> None:
        if self.observation_moments is None and self._gamma is None:
            return
        real = slice(None) if (valid := transitions.valid) is None else valid
        if valid is not None and not valid.any():
            return
        self.update_observations(transitions.observation[real])
        if self._gamma is not None and self._training:
            returns = np.empty(transitions.reward.shape)
            rewards = self._clip_reward(transitions.reward)
            for time, (reward, first) in enumerate(zip(rewards, transitions.first, strict=True)):
                self._running_return = np.where(first, 0.0, self._gamma * self._running_return) + reward
                returns[time] = self._running_return
            self._returns.update(returns[real])

    def state_dict(self) -> State:
        return {
            "observations": self.observation_moments.state_dict() if self.observation_moments else None,
            "returns": self._returns.state_dict(),
            "running_return": self._running_return,
        }

    def load_state_dict(self, state: State) -> None:
        if self.observation_moments:
            self.observation_moments.load_state_dict(state["observations"])
        self._returns.load_state_dict(state["returns"])
        self._running_return = state["running_return"]


def _clipped(values: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(values, -CLIP), CLIP), dtype=np.float32)
