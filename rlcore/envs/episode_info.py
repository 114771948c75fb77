"""What an episode's `info` dictionaries add up to: its success, and the keys of the spec's `log_info`."""

from collections.abc import Mapping
from typing import Any

from rlcore.core.errors import StepError
from rlcore.core.fields import short_repr
from rlcore.envs.rewards import as_number

SUCCESS = "success"
# Meta-World's flag counts at any step, and Gymnasium-Robotics' at the last.
SUCCESS_KEYS = ("success", "is_success")


def lookup(info: Any, key: str) -> Any:
    """`info[key]`, where a dot also leads into a nested dictionary. None if it is not there."""
    if not isinstance(info, Mapping):
        return None
    outer, _, inner = key.partition(".")
    return info[key] if key in info else lookup(info.get(outer), inner) if inner else None


class EpisodeInfo:
    def __init__(self, log_info: Mapping[str, str]) -> None:
        self._reductions = list(log_info.items())
        self.success: bool | None = None
        self.totals: dict[str, tuple[float, int]] = {}
        """For each key that has appeared: its value so far, and at how many steps it appeared."""

    def clear(self) -> None:
        self.success, self.totals = None, {}

    def add(self, info: Mapping[str, Any]) -> None:
        if "success" in info:
            self.success = self.success or bool(as_number(info["success"]))
        elif "is_success" in info:
            self.success = bool(as_number(info["is_success"]))
        for key, reduction in self._reductions:
            if (given := lookup(info, key)) is not None:
                if (value := as_number(given)) is None:
                    raise StepError(f"info[{key!r}] = {short_repr(given)}, where log_info needs one number")
                so_far, count = self.totals.get(key, (value, 0))
                self.totals[key] = _reduce(reduction, so_far, value) if count else value, count + 1

    def metrics(self) -> dict[str, float]:
        metrics = {} if self.success is None else {SUCCESS: float(self.success)}
        for key, reduction in self._reductions:
            if key in self.totals:
                value, count = self.totals[key]
                metrics[key] = value / count if reduction == "mean" else value
        return metrics


def _reduce(reduction: str, so_far: float, value: float) -> float:
    match reduction:
        case "sum" | "mean":
            return so_far + value
        case "min":
            return min(so_far, value)
        case "max":
            return max(so_far, value)
    return value


def zero_when_absent(log_info: Mapping[str, str]) -> list[str]:
    """Many environments give these only when they are not zero. Without those episodes, means are biased."""
    sums = [key for key, reduction in log_info.items() if reduction == "sum"]
    return list(dict.fromkeys([SUCCESS, *sums]))
