"""Spaces submissions out while jobs keep failing, so that a mistake does not use up the user's allocation."""

import logging
import time

log = logging.getLogger(__name__)

MAX_DELAY_SECONDS = 1800


class Backoff:
    def __init__(self, first_delay: float) -> None:
        self._first_delay, self._max_delay = first_delay, max(MAX_DELAY_SECONDS, 2 * first_delay)
        self._delay = self._retry_at = 0.0
        self._one_at_a_time = False
        self.failure = ""
        """The last failure, for as long as it holds jobs back."""

    def allowed(self, missing: int, coming: int) -> int:
        """How many of the missing jobs may be submitted now, while others have yet to get their workers."""
        if self._seconds_left:
            return 0
        if not (self._one_at_a_time and (coming or missing > 0)):
            self.failure = ""
        return min(missing, 1 - coming) if self._one_at_a_time else missing

    def record_refusal(self, failure: str) -> None:
        # Jobs that were submitted together fail together, and count as one.
        if not (seconds := self._seconds_left):
            seconds = self._delay = min(2 * self._delay or self._first_delay, self._max_delay)
            self._retry_at = time.monotonic() + self._delay
        self.failure = failure
        log.warning("%s\nNo job is submitted for %.0f s.", failure, seconds)

    def record_failed_job(self, failure: str) -> None:
        self.record_refusal(failure)
        # One failure may be a bad node's, and should not slow the others down.
        self._one_at_a_time = self._delay > self._first_delay

    def record_registration(self) -> None:
        """The delay stays, as a worker may also fail each time after it has registered."""
        self._one_at_a_time = False

    def reset(self) -> None:
        self._delay = self._retry_at = 0
        self._one_at_a_time, self.failure = False, ""

    @property
    def _seconds_left(self) -> float:
        return max(self._retry_at - time.monotonic(), 0)
