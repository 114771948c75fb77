"""What all the jobs in one worker process share."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from webapp.worker_interface.server import Server
from worker.fork_client import ForkClient
from worker.time_limit import TimeLimit


class Timeouts(NamedTuple):
    lost_seconds: float
    """How long the server waits for a heartbeat."""
    hang_seconds: float
    """How long a trainer may make no progress."""
    stop_seconds: float
    """How long a trainer may take to save and stop."""


@dataclass(frozen=True)
class WorkerContext:
    name: str
    server: Server
    timeouts: Timeouts
    scratch: Path
    fork_client: ForkClient
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the worker is to save its runs, give them back and exit."""
    give_up: threading.Event = field(default_factory=threading.Event)
    """Set when the worker should wait no longer for a server that is unavailable."""
    time_limit: TimeLimit = field(default_factory=TimeLimit)
    busy_threads: set[int] = field(default_factory=set)
    """One for each job."""
    gpu_memory: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By run: its GPU, and the bytes that torch holds there."""
