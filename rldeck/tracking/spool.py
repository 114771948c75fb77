"""A tracked run's spool: a file of JSON lines with the run's fields, its points and its final status."""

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
PointQueue = deque[tuple[str, int, float | str, float]]
"""Points as a script logs them: name, step, value and time."""


class Spool:
    """An append-only log. One thread writes and another reads. If the disk fails, it buffers in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        """Held for as long as the run's process lives."""
        self.files = path.with_suffix(".files")
        """Copies of the files that are yet to be sent."""
        self.on_disk = True
        self._buffered: deque[Record] = deque()
        self._offset = 0
        self._written: int | None = None

    def append(self, record: Record) -> None:
        if self.on_disk:
            try:
                return self._write(record)
            except (OSError, NotImplementedError) as error:
                log.warning("rldeck cannot spool to disk (%s). Points wait in memory instead.", error)
                self.on_disk = False
        self._buffered.append(record)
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
        # Counted before the file is read, so that no buffered record overtakes a line of the file.
        buffered = len(self._buffered)
        stop = math.inf if self._written is None else self._written
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            file.seek(self._offset)
            # A line without a newline was truncated by a kill.
            while self._offset < stop and (line := file.readline()).endswith(b"\n"):
                record = json.loads(line)
                self._offset += len(line)
                yield record
        for _ in range(buffered):
            yield self._buffered.popleft()

    def quarantine(self) -> str:
        """Renames the spool so that it is not uploaded again, and returns a message with its new path."""
        renamed = self.path.with_suffix(".refused")
        try:
            self.path.rename(renamed)
        except OSError:
            return ""
        self.remove()
        return f"Its points stay in {renamed}."

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink(missing_ok=True)
            self.lock.release()
            with contextlib.suppress(OSError):
                self.files.rmdir()
            Path(self.lock.lock_file).unlink()
