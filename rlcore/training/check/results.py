"""Runs checks, and gathers what they find."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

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


def run_checks(checks: Iterable[Callable[[], str | None]]) -> Iterator[CheckResult]:
    """A check's claim is its docstring. After code that raises, the rest would only repeat that."""
    for check in checks:
        claim = str(check.__doc__)
        try:
            remark = check()
        except CheckWarning as warning:
            yield CheckResult(claim, "warning", str(warning))
        except CheckFailed as failure:
            yield CheckResult(claim, "failed", str(failure))
        except Exception as error:
            yield CheckResult(claim, "failed", _describe(error))
            return
        else:
            yield CheckResult(claim, "passed", remark or "")


def _describe(error: Exception) -> str:
    if isinstance(error, CodeError):
        return f"{error.traceback}{error}"
    return str(error) if isinstance(error, RLCoreError) else references.user_traceback(error)
