"""Runs checks, and gathers what they find."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import numpy as np
import torch

from rlcore.core import references
from rlcore.core.errors import CodeError, RLCoreError


class CheckResult(NamedTuple):
    claim: str
    outcome: Literal["passed", "warning", "failed"]
    detail: str = ""


class CheckFailed(Exception):
    """The claim does not hold. The message says why, and what to do."""


class CheckWarning(Exception):
    """It may do no harm."""


def run_checks(checks: Iterable[Callable[[], None]]) -> Iterator[CheckResult]:
    """A check's claim is its docstring. After code that raises, the rest would only repeat that."""
    for check in checks:
        claim = str(check.__doc__)
        try:
            check()
        except CheckWarning as warning:
            yield CheckResult(claim, "warning", str(warning))
        except CheckFailed as failure:
            yield CheckResult(claim, "failed", str(failure))
        except Exception as error:
            yield CheckResult(claim, "failed", _describe(error))
            return
        else:
            yield CheckResult(claim, "passed")


def _describe(error: Exception) -> str:
    if isinstance(error, CodeError):
        return f"{error.traceback}{error}"
    return str(error) if isinstance(error, RLCoreError) else references.user_traceback(error)


@contextmanager
def global_rng_use() -> Iterator[list[str]]:
    """Afterwards it holds the names of the global generators that were used."""
    before, used = _global_states(), list[str]()
    yield used
    used += [name for name, state in _global_states().items() if state != before[name]]


def _global_states() -> dict[str, object]:
    _, key, *position = np.random.get_state()
    return {
        "Python's random": random.getstate(),
        "numpy.random": (np.asarray(key).tobytes(), position),
        "torch's global generator": torch.get_rng_state().numpy().tobytes(),
    }
