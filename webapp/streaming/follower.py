"""Tracks what one reader has been sent of one run, and so what it must be sent next.

Redis is quick, but may lose points and has no fence. The database is a second behind, and right.
A follower passes on what Redis has from the present attempt, and fills every hole from the database.
"""

from typing import Any, NamedTuple

from webapp.jobs.models import State
from webapp.metrics.live import Slice
from webapp.metrics.points import Points
from webapp.streaming.polling import StoredRun

POINTS_PER_EVENT = 10_000


class StreamEvent(NamedTuple):
    kind: str
    data: dict[str, Any]


class Follower:
    def __init__(self, run_id: str, attempt: int | None = None) -> None:
        self.run_id = run_id
        self.attempt = attempt or 0
        """The last attempt whose cut the reader has had."""
        self._fresh = attempt is None
        self._sent: dict[str, int] = {}
        self._state: dict[str, Any] = {}
        self._stored: StoredRun | None = None
        self._caught_up = False

    def poll(self, stored: StoredRun) -> list[StreamEvent]:
        """Gives a `cut` for each attempt that has begun since the last poll."""
        self._stored = stored
        cuts = {number: counts for number, counts in stored.cuts.items() if number > self.attempt}
        if self._fresh and cuts:
            cuts = {max(cuts): cuts[max(cuts)]}
        self._fresh = False
        self.attempt = max(cuts, default=self.attempt)
        for counts in cuts.values():
            self._sent = {name: min(sent, counts.get(name, 0)) for name, sent in self._sent.items()}
        return [
            StreamEvent("cut", {"attempt": number, "counts": counts})
            for number, counts in cuts.items()
            if number > 1
        ]

    def accept(self, part: Slice) -> Slice | None:
        """The part of a live slice that the reader must be sent, if any."""
        assert self._stored
        if part.attempt != self.attempt:
            return None
        start, state = self._next(part), self._stored.state
        held = state["state"] == State.RUNNING and state["attempt"] == part.attempt
        # Of an attempt that is over, only what was stored counts.
        part = part.between(start, part.stop if held else self._stored.counts.get(part.name, 0))
        # After a hole the points wait, and come from the database in order.
        if not part.steps or part.start > start:
            return None
        self._sent[part.name] = part.stop
        return part

    def _next(self, part: Slice) -> int:
        assert self._stored
        # A new reader has fetched the history, and takes the tail from wherever Redis has it.
        first = 0 if self._caught_up else min(part.start, self._stored.counts.get(part.name, 0))
        return self._sent.get(part.name, first)

    def missing(self) -> tuple[str, int, int] | None:
        """A series, and a stretch of it that is stored and that Redis has not brought."""
        assert self._stored
        if not self._caught_up:
            self._sent, self._caught_up = self._stored.counts | self._sent, True
        for name, count in self._stored.counts.items():
            if (start := self._sent.get(name, 0)) < count:
                return name, start, min(start + POINTS_PER_EVENT, count)
        return None

    def fill(self, name: str, start: int, points: Points) -> Slice:
        self._sent[name] = start + len(points)
        return Slice.of(name, self.attempt, start, points)

    def new_state(self) -> list[StreamEvent]:
        """A `state` event if that changed.

        Send it once nothing is missing, so a run ends after its last point.
        """
        assert self._stored
        if self._stored.state == self._state:
            return []
        self._state = self._stored.state
        data = {name: None if value == "" else value for name, value in self._state.items()}
        # `wish` is the deprecated name.
        return [StreamEvent("state", data | {"wish": data["requested_action"]})]
