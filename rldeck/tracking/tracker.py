"""`rldeck.track` and its `Tracker`. Logging only appends to a queue, which background threads drain."""

import atexit
import logging
import math
import os
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

from rlcore.core import tracked_points
from rldeck.tracking import media
from rldeck.tracking.external import ExternalRunReporter
from rldeck.tracking.in_trainer import InTrainer
from rldeck.tracking.jsonable import clean_text, overridden, to_jsonable
from rldeck.tracking.spool import PointQueue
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
    params: Any = None,
    tags: Sequence[str] = (),
) -> "Tracker":
    """Starts a run that trains in this process and reports to the server at RLDECK_URL, or to the local one.

    Runs that share an `experiment` are its seeds. `steps` is the budget, for the progress bar.
    `params` is a dict, a dataclass, an argparse namespace or a config object, nested or not.
    Nothing here waits for the server or raises: errors go to the logger named `rldeck`.

    In a script or a trainer that a worker started, it joins that run, and the arguments are only defaults.
    """
    return Tracker(
        {
            "name": name,
            "project": project,
            "experiment": experiment,
            "seed": seed,
            "steps": steps,
            "algorithm": algorithm,
            "env": env,
            "params": params,
            "tags": [tags] if isinstance(tags, str) else tags,
        }
    )


@lru_cache(maxsize=4096)
def _metric_name(name: object) -> str:
    return clean_text(name).strip()


class Tracker:
    """The run that `track` returns. As a context manager it finishes the run, as failed on an exception."""

    def __init__(self, described: Mapping[str, Any]) -> None:
        self._pid, self._ended = os.getpid(), False
        self._points: PointQueue = deque()
        self._warned: set[str] = set()
        run_folder = os.environ.get("RLDECK_RUN")
        self._worker = Supervised(Path(run_folder), self._points) if run_folder else None
        if (params := described.get("params")) is not None and not isinstance(to_jsonable(params, 1), dict):
            self._warn(f"rldeck cannot read params from a {type(params).__name__}. Give a dict.")
            described = {**described, "params": None}
        self._reporter: Supervised | InTrainer | ExternalRunReporter
        if self._worker:
            self._reporter = self._worker
        elif (run_id := os.environ.get(tracked_points.VARIABLE)) is not None:
            self._reporter = InTrainer(run_id, self._warn)
            self._points = self._reporter.points
        else:
            self._reporter = ExternalRunReporter(to_jsonable(described), self._points, self._warn)
        run_info = self._worker.run_info if self._worker else {}
        self.seed: int | None = run_info.get("seed", described.get("seed"))
        self.steps: int | None = run_info.get("steps") or described.get("steps")
        """The total budget of steps."""
        self.params: dict[str, Any] = dict(run_info.get("params", {}))
        """The hyperparameters given to `track`, overridden by those of the spec."""
        try:
            self.params = overridden(params, self.params)
        except Exception as error:
            self._warn(f"rldeck cannot read params: {error}")
        self.folder = Path(run_info.get("folder", "."))
        """The checkpoint folder. Its files go into the run's snapshots, and are restored when it resumes."""
        self.resumed: bool = run_info.get("resumed", False)
        self.first_step: int = run_info.get("step", 0)
        """The step of the snapshot that the run resumed from."""
        atexit.register(self._at_exit)

    @property
    def id(self) -> str | None:
        """The run's id, or None until the server has been reached."""
        return self._reporter.id

    @property
    def url(self) -> str | None:
        """The run's page. None under a worker, which does not tell a script the server's address."""
        return self._reporter.url

    @property
    def should_save(self) -> bool:
        """Whether a checkpoint is due, or the run is to stop. If so, write to `folder` and call `saved`."""
        return bool(self._worker and self._worker.should_save())

    def saved(self, step: int | None = None) -> None:
        """Stores `folder` as the snapshot of `step`, by default the highest step that was logged.

        If the run is to pause, this ends the script by raising `SystemExit`. With no worker it does nothing.
        """
        if self._worker and not self._ended and os.getpid() == self._pid:
            self._worker.step = max(self._worker.step, min(int(step or 0), MAX_STEP))
            if self._worker.saved():
                self.finish()
                raise SystemExit

    def log(self, metrics: Mapping[str, Any], step: int) -> None:
        """Logs a value of each metric at `step`. A value is anything that `float` accepts."""
        if self._ended or os.getpid() != self._pid:
            return self._warn("rldeck drops points that come after finish(), or from a forked process.")
        try:
            now, items, int_step = time.time(), list(metrics.items()), int(step)
            if not 0 <= int_step <= MAX_STEP:
                raise ValueError("the step is out of range")
        except Exception as error:
            return self._warn(f"rldeck drops a call of log(), which takes a mapping and a step: {error}")
        for name, value in items:
            try:
                number = float(value)
                self._points.append(
                    (_metric_name(name), int_step, number if math.isfinite(number) else str(number), now)
                )
            except Exception:
                self._warn(f"rldeck drops the values of {name!r} that are not scalars.")
        if self._worker:
            self._worker.step = max(self._worker.step, int_step)
        return None

    def log_file(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Keeps a copy of the file as it is now with the run, by default under its own name."""
        self._add_file(name or Path(path).name, partial(shutil.copyfile, path))

    def log_image(self, name: str, image: Any, step: int) -> None:
        """Keeps a picture for the run's page: a file, a Pillow image, a Matplotlib figure or an array.

        An array is shaped (height, width) or (height, width, channels), of bytes or of floats from 0 to 1.
        """
        self._add_media(name, image, step, ".png", media.write_image)

    def log_video(self, name: str, video: Any, step: int, *, fps: float = 30) -> None:
        """Keeps a video for the run's page: a file, or frames as `env.render()` gives them."""
        self._add_media(name, video, step, ".webm", partial(media.write_video, fps=fps))

    def _add_media(
        self, name: str, content: Any, step: int, suffix: str, write: Callable[[Any, Path], object]
    ) -> None:
        if isinstance(content, str | os.PathLike):
            suffix, write = Path(content).suffix, shutil.copyfile
        self._add_file(f"{name}/step-{step}{suffix}", partial(write, content))

    def _add_file(self, name: str, write: Callable[[Path], object]) -> None:
        if self._ended or os.getpid() != self._pid:
            return self._warn("rldeck drops files that come after finish(), or from a forked process.")
        try:
            if {"", ".", ".."} & set(name.split("/")) or not name.isprintable():
                raise ValueError("a name is a relative path, such as plots/value.png")
            self._reporter.add_file(name, write)
        except Exception as error:
            self._warn(f"rldeck drops the file {name!r}: {error}")
        return None

    def finish(
        self,
        state: Literal["succeeded", "failed", "cancelled"] = "succeeded",
        error: str = "",
        *,
        timeout: float = 30,
    ) -> bool:
        """Ends the run. Waits up to `timeout` seconds for the upload, and returns whether it completed."""
        if os.getpid() != self._pid:
            return False
        if state not in ("succeeded", "failed", "cancelled"):
            state, error = "failed", f"It finished with the unknown state {state!r}. {error}"
        self._ended = True
        atexit.unregister(self._at_exit)
        return self._reporter.finish(to_jsonable({"state": state, "error": str(error)[:10_000]}), timeout)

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
