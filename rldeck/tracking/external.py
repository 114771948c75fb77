"""Reports an external run, which no worker started: one thread spools its points and another uploads them."""

import logging
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rldeck.connection import Connection
from rldeck.tracking.spool import PointQueue, Record, Spool
from rldeck.tracking.uploader import RunClosed, SpoolUploader
from webapp.core.datafolder import DataFolder

SPOOL_SECONDS = 0.2
UPLOAD_SECONDS = 1
MAX_RETRY_SECONDS = 15
HEARTBEAT_SECONDS = 30
POINTS_PER_RECORD = 10_000
_UPLOAD_THREAD = "rldeck uploader"

# A script that logs at INFO would otherwise print a line for each request.
logging.getLogger("httpx").addFilter(lambda record: record.threadName != _UPLOAD_THREAD)


class ExternalRunReporter:
    def __init__(
        self, run_fields: Mapping[str, Any], points: PointQueue, warn: Callable[[str], None]
    ) -> None:
        self._data, self._points, self._warn = DataFolder(), points, warn
        self._header = {"run": run_fields, "host": socket.gethostname()}
        self._uploader = SpoolUploader(Spool(self._data.spool / f"{uuid.uuid4().hex}.jsonl"), is_live=True)
        self._files: deque[Record] = deque()
        self._final_status: Record = {}
        self._server_url: str | None = None
        self._ended, self._spooled, self._upload_done = (threading.Event() for _ in range(3))
        self._uploaded = self._run_closed = False
        threading.Thread(target=self._spool_loop, name="rldeck spooler", daemon=True).start()
        threading.Thread(target=self._upload_loop, name=_UPLOAD_THREAD, daemon=True).start()

    @property
    def id(self) -> str | None:
        return self._uploader.run_id

    @property
    def url(self) -> str | None:
        return self.id and f"{self._server_url}/runs/{self.id}"

    def add_file(self, name: str, write: Callable[[Path], object]) -> None:
        self._data.create()
        (folder := self._uploader.spool.files).mkdir(parents=True, exist_ok=True)
        copy = folder / (uuid.uuid4().hex + Path(name).suffix[:10])
        try:
            write(copy)
        except BaseException:
            copy.unlink(missing_ok=True)
            raise
        self._files.append({"file": {"name": name, "copy": copy.name}})

    def finish(self, final_status: Record, timeout: float) -> bool:
        if not self._ended.is_set():
            self._final_status = final_status
            self._ended.set()
            # Whatever the timeout, or the process might exit before its last points are on disk.
            self._spooled.wait(30)
        self._upload_done.wait(timeout)
        if not (self._uploaded or self._run_closed):
            on_disk = f"They are in {self._uploader.spool.path}: send them with `rldeck sync`."
            in_memory = "They could not be written to disk either, and are lost when this process exits."
            where = on_disk if self._uploader.spool.on_disk else in_memory
            self._warn(f"rldeck has points left to send. {where}")
        return self._uploaded

    def _spool_loop(self) -> None:
        spool, touched, ended = self._uploader.spool, time.monotonic(), False
        spool.append(self._header)
        while not ended:
            ended = self._ended.wait(SPOOL_SECONDS)
            while count := min(len(self._points), POINTS_PER_RECORD):
                spool.append({"points": [self._points.popleft() for _ in range(count)]})
            while self._files:
                spool.append(self._files.popleft())
            if time.monotonic() - touched > HEARTBEAT_SECONDS:
                touched = time.monotonic()
                spool.touch()
        spool.append({"ending": self._final_status})
        self._spooled.set()

    def _upload_loop(self) -> None:
        connection, delay = None, float(UPLOAD_SECONDS)
        while not self._uploaded:
            last_attempt = self._spooled.is_set()
            try:
                # Recreated after an error, since a local server may come back on another port.
                connection = connection or Connection(self._data)
                self._server_url = connection.url
                self._uploaded, delay = self._uploader.upload(connection), UPLOAD_SECONDS
            except RunClosed as refusal:
                self._run_closed = True
                self._warn(f"rldeck sends no more points. {refusal}")
                self._spooled.wait()
                self._warn(f"rldeck did not send the whole run. {self._uploader.spool.quarantine()}")
                break
            except Exception as error:
                self._warn(f"rldeck keeps points for later. {error}")
                connection, delay = None, min(2 * delay, MAX_RETRY_SECONDS)
                if last_attempt:
                    self._upload_done.set()
                    time.sleep(delay)
            self._spooled.wait(delay)
        else:
            self._uploader.spool.remove()
        self._upload_done.set()
