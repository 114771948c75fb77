"""The tail of a run's points, in a Redis stream. It is never the only copy."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import orjson

from webapp.core import broker
from webapp.metrics.points import Points

KEPT_ENTRIES = 2000
KEPT_SECONDS = 600


class Slice(NamedTuple):
    """Consecutive points of one series, as the `points` event has them."""

    name: str
    attempt: int
    start: int
    steps: list[int]
    values: list[float | str]

    @classmethod
    def of(cls, name: str, attempt: int, start: int, points: Points) -> Self:
        return cls(name, attempt, start, points.steps.tolist(), points.json_values())

    @classmethod
    def from_entry(cls, fields: dict[bytes, Any]) -> Self:
        return cls(**orjson.loads(fields[b"points"]))

    @property
    def stop(self) -> int:
        return self.start + len(self.steps)

    def between(self, start: int, stop: int) -> "Slice":
        if start <= self.start and stop >= self.stop:
            return self
        kept = slice(max(start - self.start, 0), max(stop - self.start, 0))
        return self._replace(start=max(start, self.start), steps=self.steps[kept], values=self.values[kept])


def stream_key(run_id: str) -> str:
    return f"rldeck:run:{run_id}"


def publish(run_id: str, slices: Iterable[Slice]) -> None:
    key, pipeline = stream_key(run_id), broker.client().pipeline(transaction=False)
    for part in slices:
        pipeline.xadd(key, {"points": orjson.dumps(part._asdict())}, maxlen=KEPT_ENTRIES)
    pipeline.expire(key, KEPT_SECONDS)
    pipeline.execute()
