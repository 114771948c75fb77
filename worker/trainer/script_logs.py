"""Reports what a script writes into its own logs as the run's points."""

import time
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from rlcore.logs import files
from rlcore.logs.following import LogFollower
from rlcore.logs.returns import EVAL_RETURN
from rlcore.training.loop import Point
from worker.trainer import messages, working_folder
from worker.trainer.reporter import Reporter

POLL_SECONDS = 0.5
# A long CSV file is read anew each time, and may take only this share of a core.
SHARE_OF_TIME = 0.05
# Below it, a log's times count from its own start.
_REAL_CLOCK = 1e8


class ScriptLogs:
    def __init__(self, folder: Path, step: int, reporter: Reporter) -> None:
        self.last_evaluation: Point | None = None
        self._folder, self._reporter = folder, reporter
        self._follower = LogFollower(step, self._files())
        self._labels: dict[str, Any] = {}
        self._due_at = 0.0

    @property
    def step(self) -> int:
        return self._follower.step

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def _open(self, path: str) -> IO[bytes]:
        return (self._folder / path).open("rb")

    def _files(self) -> list[tuple[files.LogFile, object]]:
        return [
            (files.LogFile(PurePosixPath(path), version.size, partial(self._open, path)), version)
            for path, version in sorted(working_folder.scan(self._folder).files.items())
            if files.kind(path.rpartition("/")[2])
        ]

    def report(self, ended: bool) -> None:
        began = time.process_time()
        for name, curve in self._follower.poll(self._files(), ended):
            steps, values = curve.steps.astype(np.int64).tolist(), curve.values.tolist()
            times = np.where(curve.times > _REAL_CLOCK, curve.times, time.time()).tolist()
            self._reporter.add_columns(name, (steps, values, times))
            if name == EVAL_RETURN:
                self.last_evaluation = Point(name, steps[-1], values[-1])
        news: list[messages.Message] = [messages.Note(text=note) for note in self._follower.take_notes()]
        if self._follower.labels != self._labels:
            self._labels = self._follower.labels
            news.append(messages.Labelled(labels=self._labels))
        if news:
            self._reporter.send(*news)
        self._due_at = time.monotonic() + max(POLL_SECONDS, (time.process_time() - began) / SHARE_OF_TIME)
