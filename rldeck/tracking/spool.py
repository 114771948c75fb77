"""A tracked run's file of JSON lines: what the run is, its points, and how it ended."""

import contextlib
import json
import logging
import math
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

log = logging.getLogger("rldeck")

Record = dict[str, Any]
Queued = deque[tuple[str, int, float | str, float]]
"""Points as a script logs them: name, step, value and time."""


class Spool:
    """One thread appends and another reads. Once the disk fails, further records wait in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        """Held for as long as the run's process lives."""
        self.on_disk = True
        self._held: deque[Record] = deque()
        self._offset = 0
        self._written: int | None = None

    def append(self, record: Record) -> None:
        if self.on_disk:
            try:
                return self._write(record)
            except (OSError, NotImplementedError) as error:
                log.warning("rldeck cannot spool to disk (%s). Points wait in memory instead.", error)
                self.on_disk = False
        self._held.append(record)
        return None

    def _write(self, record: Record) -> None:
        if self._written is None:
            self._written = 0
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(exist_ok=True)
            self.lock.acquire()
        with self.path.open("ab") as file:
            size = file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
        # Only now, as NFS reports a failed write when the file is closed.
        self._written += size

    def touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path)

    def unread(self) -> Iterator[Record]:
        # Counted before the file is read, so that none of them overtakes a line.
        waiting = len(self._held)
        stop = math.inf if self._written is None else self._written
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            file.seek(self._offset)
            # A line with no end was cut short by a kill.
            while self._offset < stop and (line := file.readline()).endswith(b"\n"):
                record = json.loads(line)
                self._offset += len(line)
                yield record
        for _ in range(waiting):
            yield self._held.popleft()

    def set_aside(self) -> str:
        """Keeps it from being sent again, and says where it is."""
        kept = self.path.with_suffix(".refused")
        try:
            self.path.rename(kept)
        except OSError:
            return ""
        self.remove()
        return f"Its points stay in {kept}."

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink(missing_ok=True)
            self.lock.release()
            Path(self.lock.lock_file).unlink()
