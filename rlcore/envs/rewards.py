"""Checks rewards, and reads an environment's own from beneath its wrappers."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from rlcore.core.errors import StepError
from rlcore.core.fields import short_repr
from rlcore.envs.layers import AnyEnv, layers

log = logging.getLogger(__name__)

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def as_number(value: Any) -> float | None:
    """A number, or an array of one. None for anything else."""
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        is_one = isinstance(value, np.ndarray | list | tuple) and np.size(value) == 1
        return as_number(np.ravel(value)[0]) if is_one else None


def checked_reward(given: Any) -> float:
    reward = float(given) if type(given) is np.float64 else as_number(given)
    if reward is None or not abs(reward) <= LARGEST_FLOAT32:
        raise StepError(f"the reward {short_repr(given)}, where one finite number is needed")
    return reward


class OwnReward:
    """Sums the rewards of the innermost environment, which a wrapper may step several times for one step.

    It stands in for that environment's `step`. Another wrapper in the stack would hide the environment's
    attributes from the one above it.
    """

    def __init__(self, env: AnyEnv, read: Callable[[Any], Any] = as_number) -> None:
        """`read` gives None for a reward that cannot be summed."""
        self._read = read
        *_, innermost = layers(env)
        step = innermost.step
        self._step: Callable[..., Any] = step._step if isinstance(step, OwnReward) else step
        innermost.step = self
        self._total: Any = 0.0
        self._is_number = True

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # Taken first, so that a step that calls itself, as for an opponent's move, counts once.
        before = self._total
        result = self._step(*arguments, **keywords)
        if (reward := self._read(result[1])) is not None:
            self._total = before + reward
        elif self._is_number:
            self._is_number = False
            log.warning("The environment's own reward is not one number, so returns are the wrappers'.")
        return result

    def take(self, shaped: Any) -> Any:
        """The sum since the last call."""
        total, self._total = self._total, 0.0
        return total if self._is_number else shaped
