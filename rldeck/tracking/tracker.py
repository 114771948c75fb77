"""`rldeck.track`. The caller only ever appends to a queue: one thread spools it, and another sends it."""

import atexit
import logging
import math
import os
import socket
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from rldeck.client import Client
from rldeck.tracking.courier import Courier, Unwanted
from rldeck.tracking.plain import plain
from rldeck.tracking.spool import Record, Spool
from webapp.datafolder import DataFolder

log = logging.getLogger("rldeck")

SPOOL_SECONDS = 0.2
SEND_SECONDS = 1
MAX_RETRY_SECONDS = 15
TOUCH_SECONDS = 30
POINTS_PER_RECORD = 10_000
MAX_STEP = 10**15
MAX_WARNINGS = 100
_SENDER = "rldeck sender"

# A script that logs at INFO would otherwise print a line for each request.
logging.getLogger("httpx").addFilter(lambda record: record.threadName != _SENDER)


def track(
    name: str,
    *,
    project: str = "default",
    experiment: str | None = None,
    seed: int | None = None,
    algorithm: str | None = None,
    env: str | None = None,
    steps: int | None = None,
    params: Mapping[str, Any] | None = None,
    tags: Sequence[str] = (),
) -> "Tracker":
    """Begins a run that trains here and reports to the server at RLDECK_URL, or to the local one.

    Runs that share an `experiment` are its seeds. `steps` is the budget, for the progress bar.
    Nothing here waits for the server or raises: faults go to the logger named `rldeck`.
    """
    identity = {"name": name, "project": project, "experiment": experiment, "seed": seed, "steps": steps}
    return Tracker(
        identity
        | {
            "algorithm": algorithm,
            "env": env,
            "params": params,
            "tags": [tags] if isinstance(tags, str) else tags,
        }
    )


class Tracker:
    """What `track` gives. As a context manager it finishes the run, as failed after an exception."""

    def __init__(self, described: Mapping[str, Any]) -> None:
        self._data, self._process = DataFolder(), os.getpid()
        self._opening = {"run": plain(described), "host": socket.gethostname()}
        self._courier = Courier(Spool(self._data.spool / f"{uuid.uuid4().hex}.jsonl"))
        self._points: deque[tuple[str, int, float | str, float]] = deque()
        self._ending: Record = {}
        self._warned: set[str] = set()
        self._server: str | None = None
        self._ended, self._spooled, self._settled = (threading.Event() for _ in range(3))
        self._delivered = self._unwanted = False
        threading.Thread(target=self._keep_spooling, name="rldeck spooler", daemon=True).start()
        threading.Thread(target=self._keep_sending, name=_SENDER, daemon=True).start()
        atexit.register(self._at_exit)

    @property
    def id(self) -> str | None:
        """None until the server has been reached."""
        return self._courier.run_id

    @property
    def url(self) -> str | None:
        return self.id and f"{self._server}/runs/{self.id}"

    def log(self, metrics: Mapping[str, Any], step: int) -> None:
        """A point for each name. A value is anything that `float` takes."""
        if self._ended.is_set() or os.getpid() != self._process:
            return self._warn("rldeck drops points that come after finish(), or from a forked process.")
        try:
            now, items, whole = time.time(), list(metrics.items()), int(step)
            if not 0 <= whole <= MAX_STEP:
                raise ValueError("the step is out of range")
        except Exception as error:
            return self._warn(f"rldeck drops a call of log(), which takes a mapping and a step: {error}")
        for name, value in items:
            try:
                number = float(value)
                self._points.append(
                    (str(name).strip(), whole, number if math.isfinite(number) else str(number), now)
                )
            except Exception:
                self._warn(f"rldeck drops the values of {name!r} that are no single number.")
        return None

    def finish(
        self,
        state: Literal["succeeded", "failed", "cancelled"] = "succeeded",
        error: str = "",
        *,
        timeout: float = 30,
    ) -> bool:
        """Waits up to `timeout` seconds for the server to have it all, and says whether it does."""
        if os.getpid() != self._process:
            return False
        if not self._ended.is_set():
            if state not in ("succeeded", "failed", "cancelled"):
                state, error = "failed", f"It finished with the unknown state {state!r}. {error}"
            self._ending = plain({"state": state, "error": str(error)[:10_000]})
            self._ended.set()
            atexit.unregister(self._at_exit)
            # However short the timeout, or the process might exit before its last points are on disk.
            self._spooled.wait(30)
        self._settled.wait(timeout)
        if not (self._delivered or self._unwanted):
            kept = f"They are in {self._courier.spool.path}: send them with `rldeck sync`."
            lost = "They could not be written to disk either, and go when this process does."
            self._warn(f"rldeck has points left to send. {kept if self._courier.spool.on_disk else lost}")
        return self._delivered

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finish()
        elif isinstance(error, KeyboardInterrupt):
            self.finish("cancelled")
        else:
            self.finish("failed", f"{type(error).__name__}: {error}")

    def _at_exit(self) -> None:
        # In a notebook or at a prompt, the last exception did not end the process.
        self.__exit__(None, None if hasattr(sys, "ps1") else getattr(sys, "last_value", None), None)

    def _warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(message)
            log.warning("%s", message)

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
        client, delay = None, float(SEND_SECONDS)
        while not self._delivered:
            last = self._spooled.is_set()
            try:
                # Made anew after a fault, since a local server may come back on another port.
                client = client or Client(self._data)
                self._server = client.url
                self._delivered, delay = self._courier.deliver(client), SEND_SECONDS
            except Unwanted as refusal:
                self._unwanted = True
                self._warn(f"rldeck sends no more points. {refusal}")
                self._spooled.wait()
                self._warn(f"rldeck did not send the whole run. {self._courier.spool.set_aside()}")
                break
            except Exception as error:
                self._warn(f"rldeck keeps points for later. {error}")
                client, delay = None, min(2 * delay, MAX_RETRY_SECONDS)
                if last:
                    self._settled.set()
                    time.sleep(delay)
            self._spooled.wait(delay)
        else:
            self._courier.spool.remove()
        self._settled.set()
