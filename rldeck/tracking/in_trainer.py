"""Joins the run of the trainer that this code, such as an environment's wrapper, runs in."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from rlcore.core import tracked_points
from rldeck.tracking.spool import PointQueue, Record


class InTrainer:
    url = None

    def __init__(self, run_id: str, warn: Callable[[str], None]) -> None:
        self.id = run_id or None
        self.points: PointQueue = deque(maxlen=0) if tracked_points.queue is None else tracked_points.queue
        if run_id and tracked_points.queue is None:
            warn("rldeck drops the points of an environment in a process of its own. Use log_info for them.")

    def add_file(self, name: str, write: Callable[[Path], object]) -> None:
        raise ValueError("a run of one of rldeck's algorithms keeps only snapshots and its own videos")

    def finish(self, result: Record, timeout: float) -> bool:
        """The trainer ends the run."""
        return True
