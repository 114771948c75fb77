"""A count that rises while this process gets on with training. A supervisor takes a standstill for a hang."""

from collections.abc import Iterator
from contextlib import contextmanager

_beats = 0
_long_jobs = 0


def beat() -> None:
    global _beats
    _beats += 1


@contextmanager
def long_operation() -> Iterator[None]:
    """For work that counts as progress but cannot beat, such as compiling."""
    global _long_jobs
    _long_jobs += 1
    try:
        yield
    finally:
        _long_jobs -= 1


def read() -> int:
    if _long_jobs:
        beat()
    return _beats
