"""`rldeck.track`. Logging only ever appends to a queue, from which threads carry the points away."""

import atexit
import logging
import math
import os
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from rldeck.tracking.outside import Outside
from rldeck.tracking.plain import plain
from rldeck.tracking.spool import Queued
from rldeck.tracking.supervised import Supervised

log = logging.getLogger("rldeck")

MAX_STEP = 10**15
MAX_WARNINGS = 100


def track(
    name: str = "unnamed",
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

    In a script that a worker started, it joins that run instead, and the arguments are only defaults.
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
        self._process, self._ended = os.getpid(), False
        self._points: Queued = deque()
        self._warned: set[str] = set()
        post = os.environ.get("RLDECK_RUN")
        self._worker = Supervised(Path(post), self._points) if post else None
        self._outlet = self._worker or Outside(plain(described), self._points, self._warn)
        told, params = self._worker.told if self._worker else {}, described.get("params")
        self.seed: int | None = told.get("seed", described.get("seed"))
        self.steps: int | None = told.get("steps") or described.get("steps")
        """The budget."""
        self.params: dict[str, Any] = {
            **(params if isinstance(params, Mapping) else {}),
            **told.get("params", {}),
        }
        """Those given to `track`, under those of the spec."""
        self.folder = Path(told.get("folder", "."))
        """Files here go into the run's snapshots, and are here again when it resumes."""
        self.resumed: bool = told.get("resumed", False)
        self.first_step: int = told.get("step", 0)
        """The step of the snapshot that it resumed from."""
        atexit.register(self._at_exit)

    @property
    def id(self) -> str | None:
        """None until the server has been reached."""
        return self._outlet.id

    @property
    def url(self) -> str | None:
        """None under a worker, which tells a script nothing of the server."""
        return self._outlet.url

    @property
    def should_save(self) -> bool:
        """Whether a snapshot is due, or the run is to stop. If so, write to `folder` and call `saved`."""
        return bool(self._worker and self._worker.should_save())

    def saved(self, step: int | None = None) -> None:
        """Has `folder` kept as the snapshot of `step`, by default the highest that was logged.

        If the run is to pause, this ends the script by raising `SystemExit`. With no worker it does nothing.
        """
        if self._worker and not self._ended and os.getpid() == self._process:
            self._worker.step = max(self._worker.step, min(int(step or 0), MAX_STEP))
            if self._worker.saved():
                self.finish()
                raise SystemExit

    def log(self, metrics: Mapping[str, Any], step: int) -> None:
        """A point for each name. A value is anything that `float` takes."""
        if self._ended or os.getpid() != self._process:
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
        if self._worker:
            self._worker.step = max(self._worker.step, whole)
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
        if state not in ("succeeded", "failed", "cancelled"):
            state, error = "failed", f"It finished with the unknown state {state!r}. {error}"
        self._ended = True
        atexit.unregister(self._at_exit)
        return self._outlet.finish(plain({"state": state, "error": str(error)[:10_000]}), timeout)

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
