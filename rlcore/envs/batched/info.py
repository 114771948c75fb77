"""What the `info` of a batch adds up to in each episode: success, and the keys of `log_info`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlcore.core.errors import StepError
from rlcore.core.fields import short_repr
from rlcore.core.protocols import Array
from rlcore.envs.episode_info import SUCCESS

_REDUCTIONS: dict[str, Any] = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


def numbers(info: Any, key: str, rows: Array) -> tuple[Array, Array] | None:
    """Which of the flagged `rows` have this key, by Gymnasium's `_key` flags, and their values."""
    if not isinstance(info, Mapping):
        return None
    if key not in info:
        outer, _, inner = key.partition(".")
        return numbers(info.get(outer), inner, rows) if inner else None
    rows = rows & info.get(f"_{key}", True)
    try:
        values = np.asarray(info[key])[rows]
        return rows, np.array(values.tolist() if values.dtype.hasobject else values, np.float64)
    except (TypeError, ValueError, IndexError):
        raise _needs_numbers(key, info[key]) from None


def _needs_numbers(key: str, given: Any) -> StepError:
    return StepError(f"info[{key!r}] = {short_repr(given)}, where a number for each environment is needed")


class BatchedEpisodeInfo:
    def __init__(self, n_envs: int, log_info: Mapping[str, str]) -> None:
        # Meta-World's flag counts at any step, and Gymnasium-Robotics' at the last.
        self._tracked = [("is_success", SUCCESS, "last"), ("success", SUCCESS, "max")]
        self._tracked += [(key, key, reduction) for key, reduction in log_info.items()]
        self.totals = np.zeros((2, len(self._tracked), n_envs))
        """Each key's value so far, and then at how many steps it appeared."""

    def add(self, info: Mapping[str, Any], rows: Array) -> None:
        for position, (key, _, reduction) in enumerate(self._tracked):
            if found := numbers(info, key, rows):
                (present, given), (values, counts) = found, self.totals[:, position]
                if given.size != len(given):
                    raise _needs_numbers(key, given)
                given = given.ravel() if position > 1 else given.ravel() != 0
                reduced = given if reduction == "last" else _REDUCTIONS[reduction](values[present], given)
                values[present] = np.where(counts[present], reduced, given)
                counts[present] += 1

    def metrics(self, rows: Array) -> list[dict[str, float]]:
        metrics: list[dict[str, float]] = [{} for _ in rows]
        values, counts = self.totals[:, :, rows]
        for position, row in zip(*counts.nonzero(), strict=True):
            _, name, reduction = self._tracked[position]
            divisor = counts[position, row] if reduction == "mean" else 1
            metrics[row][name] = float(values[position, row] / divisor)
        return metrics
