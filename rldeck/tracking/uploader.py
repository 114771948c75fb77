"""Uploads one spool to the server. Every step is idempotent, so any process may retry it."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

from rldeck.connection import Connection
from rldeck.errors import Refused
from rldeck.routes import file_path
from rldeck.tracking.spool import Record, Spool

log = logging.getLogger("rldeck")

POINTS_PER_REQUEST = 100_000
HEARTBEAT_SECONDS = 30
NOT_FOUND, CONFLICT, TOO_LARGE, INVALID = 404, 409, 413, 422


class RunClosed(Exception):
    """The run was cancelled or deleted on the server, so a retry cannot succeed."""


class SpoolUploader:
    def __init__(self, spool: Spool, is_live: bool = False) -> None:
        """`is_live` in the script's own process, whose silence means that it has died."""
        self.spool, self._is_live = spool, is_live
        self._heartbeat_due = 0.0
        self._unsent_files: list[Record] = []
        self.run_id: str | None = None
        self.header: Record = {}
        """The spool's first record, with the run's fields and its host."""
        self.final_status: Record | None = None
        self._sent_counts = Counter[str]()
        self._unsent: dict[str, list[list[Any]]] = {}
        self._refused_metrics: set[str] = set()

    def upload(self, connection: Connection) -> bool:
        """Uploads all that the spool holds so far, and returns whether that finished the run."""
        try:
            while True:
                more = self._read_batch()
                if self.header and not self.run_id:
                    self.run_id = self._create_run(connection)
                is_due = self._is_live and not self.final_status and time.monotonic() >= self._heartbeat_due
                if self._unsent or (self.run_id and is_due):
                    self._send_points(connection)
                while self._unsent_files:
                    self._send_file(connection, **self._unsent_files[0])
                    del self._unsent_files[0]
                if not more:
                    break
            if self.final_status:
                connection.post(f"/runs/{self.run_id}/finish", self.final_status)
        except Refused as refusal:
            if self.run_id and refusal.problem["status"] in (NOT_FOUND, CONFLICT):
                raise RunClosed(
                    "The run was deleted." if refusal.problem["status"] == NOT_FOUND else refusal
                ) from None
            raise
        return bool(self.final_status)

    def _read_batch(self) -> bool:
        """Reads about one request's worth of points, and returns whether the spool may hold more."""
        count = sum(map(len, self._unsent.values()))
        records = self.spool.unread()
        while count < POINTS_PER_REQUEST and (record := next(records, None)):
            if "run" in record:
                self.header = record
            if "file" in record:
                self._unsent_files.append(record["file"])
            self.final_status = record.get("ending", self.final_status)
            for name, *point in record.get("points", ()):
                if name not in self._refused_metrics:
                    self._unsent.setdefault(name, []).append(point)
                    count += 1
        return count >= POINTS_PER_REQUEST

    def _create_run(self, connection: Connection) -> str:
        """Creates the run. Fields that the server rejects are dropped, so that the run is not lost."""
        fields = dict(self.header["run"])
        while True:
            try:
                return str(connection.post("/runs", {"name": "unnamed"} | fields, self.spool.path.stem)["id"])
            except Refused as refusal:
                if refusal.problem["status"] not in (INVALID, TOO_LARGE) or not fields:
                    raise
                named = {error["field"].partition(".")[0] for error in refusal.problem["errors"]}
                invalid = named & fields.keys() or {"params"} & fields.keys() or set(fields)
                log.warning("rldeck leaves out the run's %s. %s", " and ".join(sorted(invalid)), refusal)
                fields = {key: value for key, value in fields.items() if key not in invalid}

    def _send_points(self, connection: Connection) -> None:
        """Of all metrics, in one request. With none it is a heartbeat."""
        series = [
            {"name": name, "start": self._sent_counts[name], "steps": steps, "values": values, "times": times}
            for name, points in self._unsent.items()
            for steps, values, times in [zip(*points, strict=True)]
        ]
        reply = connection.post(
            f"/runs/{self.run_id}/metrics/batch", {"series": series, "heartbeats": self._is_live}
        )
        self._heartbeat_due = time.monotonic() + min(HEARTBEAT_SECONDS, reply["silence_seconds"] / 4)
        for name, reason in list(reply["refused"].items())[:10]:
            log.warning("rldeck leaves out the metric %r. %s", name, reason)
        self._refused_metrics |= reply["refused"].keys()
        self._sent_counts.update({name: len(points) for name, points in self._unsent.items()})
        self._unsent = {}

    def _send_file(self, connection: Connection, name: str, copy: str) -> None:
        # If it is gone, another process has sent it.
        if not (path := self.spool.files / copy).exists():
            return
        try:
            with path.open("rb") as file:
                connection.send(
                    "PUT",
                    file_path(str(self.run_id), name),
                    content=self._pieces(connection, file),
                    timeout=None,
                )
        except Refused as refusal:
            if refusal.problem["status"] not in (INVALID, TOO_LARGE):
                raise
            log.warning("rldeck leaves out the file %r. %s", name, refusal)
        path.unlink()

    def _pieces(self, connection: Connection, file: IO[bytes]) -> Iterator[bytes]:
        """A large file may take longer than the silence after which the run counts as lost."""
        while piece := file.read(2**20):
            if self._is_live and time.monotonic() >= self._heartbeat_due:
                self._send_points(connection)
            yield piece
