"""The result of parsing one run's log files."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rlcore.core.errors import Problem, SpecError
from rlcore.core.fields import MAX_COUNT, MAX_SERIES, short_repr
from webapp.metrics.points import Points
from webapp.runs.external import LATEST_TIME

MAX_NAME_LENGTH = 200

Column = NDArray[np.float64]


class UnreadableLog(SpecError):
    """A log cannot be parsed. The message names the file, and the line if it has lines."""

    def __init__(self, message: str) -> None:
        super().__init__(Problem("", message))


@dataclass
class ParsedLogs:
    series: dict[str, Points] = field(default_factory=dict)
    began: float | None = None
    env: str | None = None
    notes: list[str] = field(default_factory=list)

    def add(self, file_name: str, name: object, steps: Column, values: Column, times: Column) -> None:
        if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and "\0" not in name):
            raise UnreadableLog(
                f"{file_name}: a metric's name must be text of 1 to {MAX_NAME_LENGTH} characters, "
                f"not {short_repr(name)}."
            )
        if len(invalid := steps[~((steps >= 0) & (steps <= MAX_COUNT) & (steps == np.rint(steps)))]):
            raise UnreadableLog(
                f"{file_name}: {name} has a point at step {invalid[0]:g}. A step is a whole number from 0."
            )
        if not ((times >= 0) & (times <= LATEST_TIME)).all():
            raise UnreadableLog(f"{file_name}: {name} has a time that is not in seconds.")
        if len(self.series) >= MAX_SERIES:
            raise UnreadableLog(f"{file_name}: a run may have {MAX_SERIES:,} metrics at most.")
        if len(steps):
            self.series[name] = Points.of(steps, values, times)
