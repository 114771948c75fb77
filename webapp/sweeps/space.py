"""The search space: the hyperparameters that a sweep varies, and the values that each may take."""

import copy
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, JsonValue, model_validator

from rlcore.core.errors import SpecError, spec_error
from rlcore.core.fields import Count, Real, StrictModel, validate
from rlcore.spec import text
from rlcore.spec.experiment import ExperimentSpec, PlainValues

MAX_AXES = 20
MAX_CHOICES = 100
SIGNIFICANT_DIGITS = 6
WHOLE_KEYS = ("algorithm", "env", "wrappers", "train_wrappers", "frame_stack", "action_masks", "extensions")
GROUPS = ("params", "env_args", "extensions")

Values = dict[str, Any]
"""One value for each axis, by its key."""


class Range(StrictModel):
    low: Real = Field(ge=-1e15, le=1e15)
    high: Real = Field(ge=-1e15, le=1e15)
    log: bool = Field(False, description="Log-uniform: spread the values evenly over orders of magnitude.")
    integer: bool | None = Field(
        None, description="Integer values. Default: whether the hyperparameter takes only those."
    )
    count: Count | None = Field(None, ge=2, le=MAX_CHOICES, description="Number of evenly spaced values.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        if self.log and self.low <= 0:
            raise ValueError("With log, low must be above 0.")
        return self

    def nearest(self, value: float) -> float:
        """The nearest value within the range that is short enough to read and to type again."""
        if self.integer:
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        return min(max(float(f"{value:.{SIGNIFICANT_DIGITS}g}"), self.low), self.high)

    def at(self, share: float) -> float:
        if self.log:
            return self.nearest(self.low * (self.high / self.low) ** share)
        return self.nearest(self.low + share * (self.high - self.low))


class Axis(BaseModel):
    """One dimension of the search space, with either choices or a range."""

    key: str
    choices: list[JsonValue] = []
    range: Range | None = None

    def settled(self, whole_number: bool) -> "Axis":
        if not self.range:
            return self
        integer = whole_number if self.range.integer is None else self.range.integer
        if integer and math.ceil(self.range.low) >= math.floor(self.range.high):
            raise spec_error(f"sweep.space.{self.key}", "Takes whole numbers, and the range holds under two.")
        bounds = self.range.model_copy(update={"integer": integer})
        if not bounds.count:
            return Axis(key=self.key, range=bounds)
        return Axis(
            key=self.key,
            choices=list(dict.fromkeys(map(bounds.at, np.linspace(0, 1, bounds.count).tolist()))),
        )

    @property
    def corners(self) -> list[Any]:
        """The choices, or a range's two ends. If each of these is valid, the rest is likely to be."""
        return [self.range.at(0), self.range.at(1)] if self.range else self.choices


class _Plain(StrictModel):
    values: PlainValues


def storable(values: dict[str, Any], field: str) -> dict[str, Any]:
    """Refuses what a database cannot hold as JSON."""
    try:
        return validate(_Plain, {"values": values}).values
    except SpecError as error:
        raise spec_error(field, error.problems[0].message) from None


def read_axes(space: dict[str, Any], any_case: bool) -> list[Axis]:
    """Parses a search space, in which `params.gamma`, `gamma` and `params: {gamma: ...}` are one key."""
    axes: dict[str, Axis] = {}
    for typed, given in _flat(space):
        key = _key(typed, any_case)
        field = f"sweep.space.{key}"
        if key in axes:
            raise spec_error(field, "Is given twice. Keep one.")
        if isinstance(given, dict):
            axes[key] = Axis(key=key, range=validate(Range, given, field))
        elif not (isinstance(given, list) and 0 < len(given) <= MAX_CHOICES):
            raise spec_error(field, f"Give a list of 1 to {MAX_CHOICES} values, or {{low: ..., high: ...}}.")
        elif any(value is None or value in given[:index] for index, value in enumerate(given)):
            raise spec_error(field, "Give each value once, and none empty.")
        else:
            storable({key: given}, field)
            axes[key] = Axis(key=key, choices=given)
    if not 0 < len(axes) <= MAX_AXES:
        raise spec_error(
            "sweep.space", f"Give 1 to {MAX_AXES} hyperparameters to vary, as in gamma: [0.9, 0.99]."
        )
    return list(axes.values())


def _flat(space: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, given in space.items():
        if str(key).strip().lower() in GROUPS and isinstance(given, dict):
            yield from _flat({f"{key}.{name}": values for name, values in given.items()})
        elif re.fullmatch(r"extensions\.[^.]+", str(key).strip().lower()) and isinstance(given, dict):
            yield from ((f"{key}.{name}", values) for name, values in given.items())
        else:
            yield str(key), given


def _key(typed: str, any_case: bool) -> str:
    group, _, name = (part.strip() for part in typed.partition("."))
    if group.lower() in WHOLE_KEYS and not name:
        return group.lower()
    if not (group.lower() in GROUPS and name):
        if group.lower() in ExperimentSpec.model_fields or not typed.strip():
            raise spec_error(
                f"sweep.space.{typed}",
                "A sweep varies algorithm, env, wrappers, frame_stack, extensions, params.NAME, "
                "env_args.NAME and extensions.EXTENSION.NAME.",
            )
        group, name = "params", typed.strip()
    if not name.isprintable() or len(name) > 100:
        raise spec_error(
            "sweep.space", "A hyperparameter's name is printable text of 100 characters at most."
        )
    return f"{group.lower()}.{name.lower() if any_case and group.lower() != 'env_args' else name}"


def applied(experiment: dict[str, Any], values: Values) -> dict[str, Any]:
    data = copy.deepcopy(experiment)
    # A whole list of extensions before the hyperparameters of one.
    for key, value in sorted(values.items(), key=lambda pair: pair[0] != "extensions"):
        text.assign(data, key, copy.deepcopy(value))
    return data


def grid(axes: Sequence[Axis]) -> Iterator[Values]:
    for row in itertools.product(*(axis.choices for axis in axes)):
        yield {axis.key: value for axis, value in zip(axes, row, strict=True)}
