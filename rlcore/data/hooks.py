"""The points at which extensions see and change what an algorithm learns from."""

from typing import Any, Protocol

from rlcore.core.protocols import Array
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer

Columns = dict[str, Any]
"""Arrays or tensors by name, each with a row for each transition."""


class Hooks(Protocol):
    @property
    def adds_reward(self) -> bool: ...

    def observe(self, transitions: Transitions, normalizer: Normalizer) -> None: ...

    def after_episode(self, metrics: dict[str, float]) -> None: ...

    def reward(self, batch: Columns) -> Array: ...

    def transform(self, batch: Columns) -> Columns: ...


def as_columns(transitions: Transitions, normalizer: Normalizer) -> Columns:
    """Normalized, in the order of time, and without reset steps."""
    columns = {
        "observation": normalizer.observations(transitions.observation),
        "action": transitions.action,
        "reward": normalizer.rewards(transitions.reward),
        "next_observation": normalizer.observations(transitions.next_observation),
        "terminated": transitions.terminated,
        **{f"info/{key}": values for key, values in transitions.info.items()},
    }
    if (valid := transitions.valid) is not None:
        return {name: column[valid] for name, column in columns.items()}
    return {name: column.reshape(-1, *column.shape[2:]) for name, column in columns.items()}
