"""The interface through which the sampler steps environments."""

from collections.abc import Sequence
from typing import Any, Protocol

from rlcore.core.protocols import Array, State
from rlcore.envs.flat_env import EpisodeEnd
from rlcore.envs.resumable import Restored

StepResult = tuple[Sequence[float] | Array, dict[int, EpisodeEnd]]
"""A reward for each environment, and the episodes that ended, by their environments."""


class VecEnv(Protocol):
    observation: Array
    """A flat row for each environment. Every call changes it in place."""
    resetting: list[int]
    """The environments whose next step only resets them, as with Gymnasium's next-step autoreset."""
    batched: bool
    """Whether all are stepped and reset together, whichever are asked for."""

    def reset(self, indices: Sequence[int]) -> None: ...

    def step(self, action: Array, active: Array | None = None) -> StepResult:
        """`active` flags those that count, by default all. One whose episode ends begins another."""

    def asked_info(self) -> list[Array]:
        """For each of the `info_keys`, its values at the last step."""

    def set_tasks(self, tasks: Sequence[int], held_out: bool) -> None: ...

    def set_attribute(self, name: str, value: Any) -> None:
        """Only resumable ones can."""

    def statistics(self) -> State:
        """Those of wrappers such as NormalizeObservation."""

    def load_statistics(self, statistics: State, frozen: bool) -> None: ...

    def render(self) -> Any:
        """A picture of the first environment."""

    def state_dicts(self) -> list[State]: ...

    def restore(self, saved: list[State]) -> list[Restored]:
        """With a result for each environment."""

    def close(self) -> None: ...
