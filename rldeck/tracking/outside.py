"""Takes the points of a run that trains elsewhere to the server: one thread spools, and another sends."""

import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from rldeck.connection import Connection
from rldeck.tracking.courier import Courier, Unwanted
from rldeck.tracking.spool import Queued, Record, Spool
from webapp.core.datafolder import DataFolder

SPOOL_SECONDS = 0.2
SEND_SECONDS = 1
MAX_RETRY_SECONDS = 15
TOUCH_SECONDS = 30
POINTS_PER_RECORD = 10_000
_SENDER = "rldeck sender"

# A script that logs at INFO would otherwise print a line for each request.
logging.getLogger("httpx").addFilter(lambda record: record.threadName != _SENDER)


class Outside:
    def __init__(self, described: Mapping[str, Any], points: Queued, warn: Callable[[str], None]) -> None:
        self._data, self._points, self._warn = DataFolder(), points, warn
        self._opening = {"run": described, "host": socket.gethostname()}
        self._courier = Courier(Spool(self._data.spool / f"{uuid.uuid4().hex}.jsonl"))
        self._ending: Record = {}
        self._server: str | None = None
        self._ended, self._spooled, self._settled = (threading.Event() for _ in range(3))
        self._delivered = self._unwanted = False
        threading.Thread(target=self._keep_spooling, name="rldeck spooler", daemon=True).start()
        threading.Thread(target=self._keep_sending, name=_SENDER, daemon=True).start()

    @property
    def id(self) -> str | None:
        return self._courier.run_id

    @property
    def url(self) -> str | None:
        return self.id and f"{self._server}/runs/{self.id}"

    def finish(self, ending: Record, timeout: float) -> bool:
        if not self._ended.is_set():
            self._ending = ending
            self._ended.set()
            # However short the timeout, or the process might exit before its last points are on disk.
            self._spooled.wait(30)
        self._settled.wait(timeout)
        if not (self._delivered or self._unwanted):
            kept = f"They are in {self._courier.spool.path}: send them with `rldeck sync`."
            lost = "They could not be written to disk either, and go when this process does."
            self._warn(f"rldeck has points left to send. {kept if self._courier.spool.on_disk else lost}")
        return self._delivered

    def _keep_spooling(self) -> None:
        spool, touched, ended = self._courier.spool, time.monotonic(), False
        spool.append(self._opening)
        while not ended:
            ended = self._ended.wait(SPOOL_SECONDS)
            while count := min(len(self._points), POINTS_PER_RECORD):
                spool.append({"points": [self._points.popleft() for _ in range(count)]})
            if time.monotonic() - touched > TOUCH_SECONDS:
                touched = time.monotonic()
                spool.touch()
        spool.append({"ending": self._ending})
        self._spooled.set()

    def _keep_sending(self) -> None:
        connection, delay = None, float(SEND_SECONDS)
        while not self._delivered:
            last = self._spooled.is_set()
            try:
                # Made anew after a fault, since a local server may come back on another port.
                connection = connection or Connection(self._data)
                self._server = connection.url
                self._delivered, delay = self._courier.deliver(connection), SEND_SECONDS
            except Unwanted as refusal:
                self._unwanted = True
                self._warn(f"rldeck sends no more points. {refusal}")
                self._spooled.wait()
                self._warn(f"rldeck did not send the whole run. {self._courier.spool.set_aside()}")
                break
            except Exception as error:
                self._warn(f"rldeck keeps points for later. {error}")
                connection, delay = None, min(2 * delay, MAX_RETRY_SECONDS)
                if last:
                    self._settled.set()
                    time.sleep(delay)
            self._spooled.wait(delay)
        else:
            self._courier.spool.remove()
        self._settled.set()
