"""A worker's time limit, and how long before it each run must begin to save."""

import math
import time

from webapp.workers.time_limits import has_time

# For the last writes, and for the worker to exit.
EXIT_SECONDS = 10
SAFETY_FACTOR = 2
# Until a save has been timed. It is on the slow side, as saving too early loses nothing.
ASSUMED_BYTES_PER_SECOND = 10 * 2**20
# The time of a smaller snapshot is mostly latency.
MIN_BYTES_TO_TIME = 8 * 2**20


class TimeLimit:
    def __init__(self, seconds: float = math.inf) -> None:
        self._ends = time.monotonic() + seconds
        self.usable_seconds = seconds
        """What was left when the worker was ready."""
        self.stopped_a_run = False

    @property
    def seconds_left(self) -> float:
        return max(self._ends - time.monotonic(), 0)

    @property
    def takes_runs(self) -> bool:
        # A run that had to save must not be given straight back.
        return has_time(self.seconds_left, self.usable_seconds) and not self.stopped_a_run


class SaveEstimate:
    """Estimates how long one attempt would take from a request to stop until its snapshot is stored."""

    def __init__(self, snapshot_bytes: int, seconds_left: float) -> None:
        self._bytes_per_second: float = ASSUMED_BYTES_PER_SECOND
        self._last_save_seconds = snapshot_bytes / self._bytes_per_second
        # Whatever the estimate, every attempt gets to train.
        self._at_most = max(seconds_left / 2, EXIT_SECONDS)
        self._memory = 0
        self._memory_at_last_save: int | None = None
        self._stepped_at: float | None = None
        self._longest_iteration = 0.0

    def record_save(self, size: int, seconds: float) -> None:
        self._last_save_seconds, self._memory_at_last_save = seconds, self._memory or None
        if size >= MIN_BYTES_TO_TIME:
            self._bytes_per_second = size / seconds

    def record_memory(self, size: int) -> None:
        self._memory = size
        if self._memory_at_last_save is None:
            self._memory_at_last_save = size

    def record_step(self, at: float) -> None:
        """A trainer stops only between two iterations."""
        if self._stepped_at is not None:
            self._longest_iteration = max(self._longest_iteration, at - self._stepped_at)
        self._stepped_at = at

    @property
    def seconds(self) -> float:
        # A replay buffer grows in memory as it does in the snapshot.
        growth = max(self._memory - (self._memory_at_last_save or 0), 0)
        saving = self._last_save_seconds + growth / self._bytes_per_second
        return min(EXIT_SECONDS + self._longest_iteration + SAFETY_FACTOR * saving, self._at_most)
