"""What one reader has been told of one run, and so what it must be told next.

Redis is quick, but may lose points and has no fence. The database is a second behind, and right.
A follower passes on what Redis has from the present attempt, and fills every hole from the database.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webapp.metrics import series
from webapp.metrics.live import Slice
from webapp.runs.models import Attempt, Run, State

POINTS_PER_EVENT = 10_000
STATE_FIELDS = ("state", "wish", "step", "steps", "attempt", "error", "resume")


class Event(NamedTuple):
    kind: str
    data: dict[str, Any]


class Stored(NamedTuple):
    """A run as the database has it."""

    state: dict[str, Any]
    counts: dict[str, int]


class Follower:
    def __init__(self, run_id: str, attempt: int | None = None) -> None:
        self.run_id = run_id
        self.attempt = attempt or 0
        """The last attempt whose cut the reader has had."""
        self._fresh = attempt is None
        self._told: dict[str, int] = {}
        self._state: dict[str, Any] = {}
        self._stored: Stored | None = None
        self._caught_up = False

    def look(self) -> list[Event]:
        """Reads the database, and gives a `cut` for each attempt that has begun since the last look."""
        state = Run.objects.values(*STATE_FIELDS).get(pk=self.run_id)
        if self._stored and state == self._stored.state and state["state"] != State.RUNNING:
            return []
        begun = Attempt.objects.filter(run=self.run_id, number__gt=self.attempt, cut__isnull=False)
        cuts: dict[int, Any] = dict(begun.order_by("number").values_list("number", "cut"))
        self._stored = Stored(state, series.counts(self.run_id))
        if self._fresh and cuts:
            cuts = {max(cuts): cuts[max(cuts)]}
        self._fresh = False
        self.attempt = max(cuts, default=self.attempt)
        for counts in cuts.values():
            self._told = {name: min(told, counts.get(name, 0)) for name, told in self._told.items()}
        return [
            Event("cut", {"attempt": number, "counts": counts})
            for number, counts in cuts.items()
            if number > 1
        ]

    def accept(self, part: Slice) -> list[Event]:
        assert self._stored
        if part.attempt != self.attempt:
            return []
        start, state = self._next(part), self._stored.state
        held = state["state"] == State.RUNNING and state["attempt"] == part.attempt
        # Of an attempt that is over, only what was stored counts.
        part = part.between(start, part.stop if held else self._stored.counts.get(part.name, 0))
        # After a hole the points wait, and come from the database in order.
        if not part.steps or part.start > start:
            return []
        self._told[part.name] = part.stop
        return [Event("points", part._asdict())]

    def _next(self, part: Slice) -> int:
        assert self._stored
        # A new reader has fetched the history, and takes the tail from wherever Redis has it.
        first = 0 if self._caught_up else min(part.start, self._stored.counts.get(part.name, 0))
        return self._told.get(part.name, first)

    def catch_up(self) -> list[Event]:
        """The stored points that Redis has not brought, and then the state if it has changed."""
        assert self._stored
        if not self._caught_up:
            self._told, self._caught_up = self._stored.counts | self._told, True
        missed = list(self._missed(self._stored.counts))
        self._told |= {part.name: part.stop for part in missed}
        events = [Event("points", part._asdict()) for part in missed]
        if self._stored.state != self._state:
            self._state = self._stored.state
            events.append(
                Event("state", {name: None if value == "" else value for name, value in self._state.items()})
            )
        return events

    def _missed(self, counts: dict[str, int]) -> Iterator[Slice]:
        for name, count in counts.items():
            for start in range(self._told.get(name, 0), count, POINTS_PER_EVENT):
                points = series.read(self.run_id, name, start, min(start + POINTS_PER_EVENT, count))
                if len(points):
                    yield Slice.of(name, self.attempt, start, points)
