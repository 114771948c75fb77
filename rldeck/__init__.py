"""rldeck's Python client and command line. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rldeck.client import Client
    from rldeck.errors import ClientError, Refused, Unreachable
    from rldeck.replies import (
        Benchmark,
        Dataset,
        Experiment,
        Metric,
        Playback,
        Policy,
        Run,
        RunFile,
        Snapshot,
        Sweep,
        Trial,
    )
    from rldeck.tracking.sb3 import sb3_logger
    from rldeck.tracking.tracker import Tracker, track

__all__ = [
    "Benchmark",
    "Client",
    "ClientError",
    "Dataset",
    "Experiment",
    "Metric",
    "Playback",
    "Policy",
    "Refused",
    "Run",
    "RunFile",
    "Snapshot",
    "Sweep",
    "Tracker",
    "Trial",
    "Unreachable",
    "sb3_logger",
    "track",
]

# Imported lazily, so that a command starts quickly.
_MODULES = ("errors", "tracking.tracker", "tracking.sb3", "replies", "client")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if value := getattr(import_module(f"rldeck.{module}"), name, None):
                return value
    raise AttributeError(f"module 'rldeck' has no attribute {name!r}")
