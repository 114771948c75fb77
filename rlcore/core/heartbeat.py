"""The heartbeat: a counter that rises while training makes progress. If it stops, the trainer has hung.

Steps and gradient steps beat by themselves. In other long work, call `heartbeat.beat()`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

_beats = 0
_long_operations = 0


def beat() -> None:
    global _beats
    _beats += 1


@contextmanager
def long_operation() -> Iterator[None]:
    """For work that counts as progress but cannot beat, such as compiling."""
    global _long_operations
    _long_operations += 1
    try:
        yield
    finally:
        _long_operations -= 1


def read() -> int:
    if _long_operations:
        beat()
    return _beats
