"""Carries one spool to the server. Any step may be repeated, from any process, and doubles nothing."""

import logging
from collections import Counter
from typing import Any

from rldeck.connection import Connection
from rldeck.errors import Refused
from rldeck.tracking.spool import Record, Spool

log = logging.getLogger("rldeck")

POINTS_PER_REQUEST = 20_000
INVALID, GONE, ENDED = 422, 404, 409


class Unwanted(Exception):
    """The run was cancelled or deleted on the server, so sending again will not help."""


class Courier:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.run_id: str | None = None
        self.opening: Record = {}
        self.ending: Record | None = None
        self._sent = Counter[str]()
        self._unsent: dict[str, list[list[Any]]] = {}
        self._refused: set[str] = set()

    def deliver(self, connection: Connection) -> bool:
        """Sends all that the spool holds now, and says whether that was the whole run."""
        try:
            while True:
                more = self._load()
                if self.opening and not self.run_id:
                    self.run_id = self._create(connection)
                for name in list(self._unsent):
                    self._send(connection, name)
                if not more:
                    break
            if self.ending:
                connection.post(f"/runs/{self.run_id}/finish", self.ending)
        except Refused as refusal:
            if self.run_id and refusal.problem["status"] in (GONE, ENDED):
                raise Unwanted(
                    "The run was deleted." if refusal.problem["status"] == GONE else refusal
                ) from None
            raise
        return bool(self.ending)

    def _load(self) -> bool:
        """Takes about one request's worth from the spool, and says whether it may hold more."""
        held = sum(map(len, self._unsent.values()))
        records = self.spool.unread()
        while held < POINTS_PER_REQUEST and (record := next(records, None)):
            if "run" in record:
                self.opening = record
            self.ending = record.get("ending", self.ending)
            for name, *point in record.get("points", ()):
                if name not in self._refused:
                    self._unsent.setdefault(name, []).append(point)
                    held += 1
        return held >= POINTS_PER_REQUEST

    def _create(self, connection: Connection) -> str:
        """A description that the server refuses loses the faulty fields, and not the run."""
        described = dict(self.opening["run"])
        while True:
            try:
                return str(
                    connection.post("/runs", {"name": "unnamed"} | described, self.spool.path.stem)["id"]
                )
            except Refused as refusal:
                if refusal.problem["status"] not in (INVALID, 413) or not described:
                    raise
                fields = {error["field"].partition(".")[0] for error in refusal.problem["errors"]}
                faulty = fields & described.keys() or {"params"} & described.keys() or set(described)
                log.warning("rldeck leaves out the run's %s. %s", " and ".join(sorted(faulty)), refusal)
                described = {key: value for key, value in described.items() if key not in faulty}

    def _send(self, connection: Connection, name: str) -> None:
        steps, values, times = zip(*self._unsent[name], strict=True)
        body = {"name": name, "start": self._sent[name], "steps": steps, "values": values, "times": times}
        try:
            connection.post(f"/runs/{self.run_id}/metrics", body)
        except Refused as refusal:
            if refusal.problem["status"] != INVALID:
                raise
            log.warning("rldeck leaves out the metric %r. %s", name, refusal)
            self._refused.add(name)
        self._sent[name] += len(self._unsent.pop(name))
