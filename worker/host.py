"""What all the attempts in one worker process share."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from worker.forkserver import ForkServer


@dataclass(frozen=True)
class Host:
    name: str
    scratch: Path
    fork_server: ForkServer
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the worker is to save its runs, give them back and exit."""
    give_up: threading.Event = field(default_factory=threading.Event)
    """Set when it should wait no longer for a database that is down."""
    gpu_memory: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By run: its GPU, and the bytes that torch holds there."""
