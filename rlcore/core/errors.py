"""The errors that rlcore raises on purpose. Their messages are written for users."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class RLCoreError(Exception):
    """An error whose message says all that a user needs, so no traceback is shown."""


class Problem(NamedTuple):
    """What is wrong with a field. A config's `problems_with` yields them."""

    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class SpecError(RLCoreError):
    """An invalid experiment, with one problem for each invalid field."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class CodeError(SpecError):
    """A user's own code raised while its experiment was being checked."""

    def __init__(self, problem: Problem, traceback: str) -> None:
        super().__init__(problem)
        self.traceback = traceback


class SnapshotError(RLCoreError):
    """A file that is damaged, or is no snapshot."""


class DatasetError(RLCoreError):
    """A file that is damaged, or is no dataset that can be used."""


class StepError(RLCoreError):
    """An environment gave something that breaks Gymnasium's interface or its own spaces."""


class DivergedError(RLCoreError):
    """The networks' weights are no longer finite."""


def spec_error(field: str, message: str) -> SpecError:
    return SpecError(Problem(field, message))


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower_case = {name.lower(): name for name in known}
    matches = get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    match = nearest(word, names)
    return f"Did you mean {match}?" if match else f"Choose from {', '.join(names)}."
