"""What all the jobs in one worker process share."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rlcore.core.gpu_shares import CONTEXT_BYTES, share_taken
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


class GpuMemory(NamedTuple):
    """What one run holds on its GPU, besides CUDA's context."""

    gpu: str
    torch_bytes: int = 0
    script_share: float = 0
    """A script does not report its memory, so it is taken to fill its share."""

    def held_bytes(self, gpu_bytes: int) -> int:
        if not self.script_share:
            return self.torch_bytes
        return int(share_taken(self.script_share, gpu_bytes) * gpu_bytes) - CONTEXT_BYTES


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
    gpu_memory: dict[str, GpuMemory] = field(default_factory=dict)
    """By run."""
