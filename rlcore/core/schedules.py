"""Hyperparameter schedules: a constant `3e-4`, or a linear `lin_3e-4` (to zero) or `lin_3e-4_to_1e-5`."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from rlcore.core.fields import short_repr

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_SCHEDULE = re.compile(rf"(?P<constant>{_NUMBER})|lin_(?P<start>{_NUMBER})(?:_to_(?P<end>{_NUMBER}))?")


def value(schedule: float | str, progress: float) -> float:
    if not isinstance(schedule, str):
        return schedule
    start, end = _ends(schedule)
    return start * (1 - progress) + end * progress


@lru_cache(maxsize=256)
def _ends(text: str) -> tuple[float, float]:
    match = _SCHEDULE.fullmatch(text) if len(text) <= 100 else None
    if not match:
        raise ValueError(
            f"Must be a number, lin_START (falls to zero) or lin_START_to_END, not {short_repr(text)}."
        )
    if match["constant"]:
        return float(text), float(text)
    return float(match["start"]), float(match["end"] or 0)


def _bounded(limit: float, may_start_at_zero: bool) -> PlainValidator:
    def canonical(given: Any) -> float | str:
        start, end = _ends(str(given).strip().lower())
        if not (0 <= start <= limit and 0 <= end <= limit) or (start == 0 and not may_start_at_zero):
            lowest = "at least 0" if may_start_at_zero else "above 0"
            raise ValueError(f"Must be {lowest} and at most {limit:g}, not {short_repr(given)}.")
        if start == end:
            return start
        return f"lin_{start!r}_to_{end!r}" if end else f"lin_{start!r}"

    return PlainValidator(canonical)


def _schema(limit: float, lowest: str) -> WithJsonSchema:
    linear = {"type": "string", "pattern": f"^lin_{_NUMBER}(_to_{_NUMBER})?$"}
    return WithJsonSchema({"anyOf": [{"type": "number", lowest: 0, "maximum": limit}, linear]})


Rate = Annotated[float | str, _bounded(10, may_start_at_zero=False), _schema(10, "exclusiveMinimum")]
"""The type of a hyperparameter above 0 that may follow a schedule, such as `lin_3e-4`."""
Coefficient = Annotated[float | str, _bounded(100, may_start_at_zero=True), _schema(100, "minimum")]
"""As `Rate`, from 0 to 100. Read either with the context's `scheduled`."""
Share = Annotated[float | str, _bounded(1, may_start_at_zero=True), _schema(1, "minimum")]
