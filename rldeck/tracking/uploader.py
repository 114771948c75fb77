"""Uploads one spool to the server. Every step is idempotent, so any process may retry it."""

import logging
from collections import Counter
from typing import Any

from rldeck.connection import Connection
from rldeck.errors import Refused
from rldeck.tracking.spool import Record, Spool

log = logging.getLogger("rldeck")

POINTS_PER_REQUEST = 20_000
NOT_FOUND, CONFLICT, TOO_LARGE, INVALID = 404, 409, 413, 422


class RunClosed(Exception):
    """The run was cancelled or deleted on the server, so a retry cannot succeed."""


class SpoolUploader:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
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
                for name in list(self._unsent):
                    self._send_metric(connection, name)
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

    def _send_metric(self, connection: Connection, name: str) -> None:
        steps, values, times = zip(*self._unsent[name], strict=True)
        start = self._sent_counts[name]
        body = {"name": name, "start": start, "steps": steps, "values": values, "times": times}
        try:
            connection.post(f"/runs/{self.run_id}/metrics", body)
        except Refused as refusal:
            if refusal.problem["status"] != INVALID:
                raise
            log.warning("rldeck leaves out the metric %r. %s", name, refusal)
            self._refused_metrics.add(name)
        self._sent_counts[name] += len(self._unsent.pop(name))
