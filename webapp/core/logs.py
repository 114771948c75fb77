"""Log lines that say which run and attempt they are about, as text or as JSON."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_about = ContextVar[tuple[str, int] | None]("run and attempt", default=None)


@contextmanager
def about(run_id: str, attempt: int) -> Iterator[None]:
    """Tags the log lines of this thread, and of those that are given a copy of its context."""
    before = _about.set((run_id, attempt))
    try:
        yield
    finally:
        _about.reset(before)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool = False) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        run = dict(zip(("run", "attempt"), _about.get() or (), strict=False))
        if self._as_json:
            head = {"time": time, "level": record.levelname, "logger": record.name}
            return json.dumps(head | run | {"message": super().format(record)})
        # Indented, so that a line break in a user's text cannot pass for a new entry.
        message = "\n    ".join(super().format(record).splitlines())
        tags = "".join(f" {name}={value}" for name, value in run.items())
        return f"{time} {record.levelname} {record.name}{tags}: {message}"
