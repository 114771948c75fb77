"""What parsing a log gives."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlcore.core.errors import Problem, SpecError
from rlcore.core.fields import LATEST_TIME, MAX_COUNT, MAX_SERIES, short_repr

MAX_NAME_LENGTH = 200

Column = NDArray[np.float64]
Integers = NDArray[np.int64]


class UnreadableLog(SpecError):
    """A log cannot be parsed. The message names the file, and the line if it has lines."""

    def __init__(self, message: str) -> None:
        super().__init__(Problem("", message))


class Curve(NamedTuple):
    """One metric's points, in the order in which they were written."""

    steps: Column
    values: Column
    times: Column
    positions: Integers
    """Where each point stands among those of all the metrics, as a line's number does."""

    @property
    def size(self) -> int:
        return len(self.steps)

    def at(self, index: slice | NDArray[Any]) -> "Curve":
        return Curve(self.steps[index], self.values[index], self.times[index], self.positions[index])


@dataclass(eq=False)
class Log:
    """What some files say about one training."""

    files: list[str]
    curves: dict[str, Curve] = field(default_factory=dict)
    began: float | None = None
    """In seconds since 1970. If the files do not say, the curves' times count from 0."""
    fingerprints: set[str] = field(default_factory=set)
    """Each stands for one file's part in it, wherever that file is found and however it has grown."""
    config: dict[str, Any] = field(default_factory=dict)
    step_unit: str = "steps"
    resumed_at: int | None = None
    """The lowest step from which a later part supersedes an earlier one."""
    notes: list[str] = field(default_factory=list)

    def add(self, name: object, curve: Curve) -> None:
        steps, times, file_name = curve.steps, curve.times, self.files[-1]
        if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise UnreadableLog(
                f"{file_name}: a metric's name must be 1 to {MAX_NAME_LENGTH} printable characters, "
                f"not {short_repr(name)}."
            )
        if len(invalid := steps[~((steps >= 0) & (steps <= MAX_COUNT) & (steps == np.rint(steps)))]):
            raise UnreadableLog(
                f"{file_name}: {name} has a point at step {invalid[0]:g}. A step is a whole number from 0."
            )
        if not ((times >= 0) & (times <= LATEST_TIME)).all():
            raise UnreadableLog(f"{file_name}: {name} has a time that is not in seconds.")
        if len(self.curves) >= MAX_SERIES:
            raise UnreadableLog(f"{file_name}: a run may have {MAX_SERIES:,} metrics at most.")
        if curve.size:
            self.curves[name] = curve

    @property
    def last_step(self) -> int:
        return int(max((curve.steps.max() for curve in self.curves.values()), default=0))

    @property
    def ended(self) -> float:
        return float(max((curve.times.max() for curve in self.curves.values()), default=0))


def concatenated(curves: list[Curve]) -> Curve:
    return curves[0] if len(curves) == 1 else Curve(*map(np.concatenate, zip(*curves, strict=True)))
