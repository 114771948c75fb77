"""What a dashboard benchmark reports: one row of the table at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tests.rig.stack import Stack


class Measurement(NamedTuple):
    title: str
    text: str
    missed_target: str = ""
    """The target, if the result falls short of it."""


Measurements = Iterator[Measurement]
Benchmark = Callable[[Stack, float], Measurements]
"""A benchmark takes a running install, and the fraction of the full size to measure at."""


def at_most(
    limit: float, unit: str, title: str, value: float, digits: int = 0, note: str = ""
) -> Measurement:
    text = f"{value:,.{digits}f} {unit} {note}".strip()
    return Measurement(title, text, f"{limit:g} {unit} or less" if value > limit else "")


def at_least(limit: float, unit: str, title: str, value: float, note: str = "") -> Measurement:
    text = f"{value:,.0f}{unit} {note}".strip()
    return Measurement(title, text, f"{limit:g}{unit} or more" if value < limit else "")
