"""Reads the files of one folder. One that cannot be read keeps no other out."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from rlcore.logs import (
    config_files,
    evaluation_files,
    event_folders,
    labels,
    monitor_files,
    progress_files,
    wandb_exports,
)
from rlcore.logs.event_files import EventReader
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Log, UnreadableLog

NO_LOG = "It is no kind of log that rldeck reads."

Result = TypeVar("Result")


class PassedOver(NamedTuple):
    path: str
    reason: str
    is_fault: bool = False
    """Whether it is named like a log, and should have been readable."""


class Part(NamedTuple):
    """What one kind of file in a folder says about one training."""

    kind: str
    folder: PurePosixPath
    log: Log
    name: str = ""
    """The run's own name, where a file holds several."""
    ended: float = 0


class Folder:
    def __init__(self, path: PurePosixPath, files: list[LogFile]) -> None:
        self.path = path
        self.passed_over: list[PassedOver] = []
        self.config: dict[str, Any] = {}
        self.config_files: list[str] = []
        self._files: dict[str | None, list[LogFile]] = defaultdict(list)
        for file in sorted(files, key=lambda file: file.name):
            self._files[file.kind].append(file)
        self.passed_over += [PassedOver(str(file.path), NO_LOG) for file in self._files[None]]
        self._read_configs()
        self.parts: list[Part] = []
        for part in [*self._events(), *self._progress(), *self._monitors(), *self._others()]:
            if part.log.curves:
                self.parts.append(part)
            else:
                self._pass_over_empty(part.log)

    def _each(self, kind: str, read: Callable[[LogFile], Result]) -> Iterator[Result]:
        for file in self._files[kind]:
            try:
                yield read(file)
            except wandb_exports.NoExport:
                self.passed_over.append(PassedOver(str(file.path), NO_LOG))
            except UnreadableLog as error:
                self.passed_over.append(PassedOver(str(file.path), str(error), is_fault=True))

    def _pass_over_empty(self, log: Log) -> None:
        if log.config.keys() - {"env_id"}:
            self.config |= log.config
            self.config_files += log.files
        else:
            self.passed_over += [
                PassedOver(str(self.path / name), f"There are no points in {name}.", is_fault=True)
                for name in log.files
            ]

    def _read_configs(self) -> None:
        for name, config in self._each("config", lambda file: (file.name, config_files.read(file))):
            if {"algo", "log_folder", "n_timesteps"} <= config.keys():
                # The zoo's command line, where -1 and None leave a hyperparameter as it is.
                config = {
                    key: config[key] for key in labels.ZOO_ARGUMENTS if config.get(key) not in (None, -1)
                }
            self.config = config | self.config
            self.config_files.append(name)

    def _events(self) -> Iterator[Part]:
        def read(file: LogFile) -> tuple[Log, int | None]:
            reader = EventReader()
            return reader.read(file), reader.purge_step

        if not (files := list(self._each("events", read))):
            return
        try:
            logs = event_folders.trainings(files)
        except UnreadableLog as error:
            self.passed_over += [
                PassedOver(str(self.path / log.files[0]), str(error), True) for log, _ in files
            ]
            return
        for log in logs:
            # PyTorch's add_hparams writes a folder of its own, with one point of each final metric.
            if log.config and all(curve.size == 1 and not curve.steps[0] for curve in log.curves.values()):
                log.curves = {}
            yield Part("events", self.path, log)

    def _progress(self) -> Iterator[Part]:
        for logs in self._each("progress", progress_files.trainings):
            yield from (Part("progress", self.path, log) for log in logs)

    def _monitors(self) -> Iterator[Part]:
        files = self._files["monitor"]
        if training := [file for file in files if not file.is_evaluation_monitor]:
            self.passed_over += [evaluation_monitor(file.path) for file in files if file not in training]
            self._files["monitor"] = training
        monitors = list(self._each("monitor", monitor_files.read))
        if any(monitor.began for monitor in monitors):
            for monitor in [monitor for monitor in monitors if not monitor.began]:
                monitors.remove(monitor)
                name = monitor.files[0]
                cause = f"{name} has lost its first line, whose t_start orders its episodes among others."
                self.passed_over.append(PassedOver(str(self.path / name), cause, is_fault=True))
        yield from (Part("monitor", self.path, log) for log in monitor_files.trainings(monitors))

    def _others(self) -> Iterator[Part]:
        for log in self._each("evaluations", evaluation_files.read):
            yield Part("evaluations", self.path, log)
        by_run: dict[str, Log] = {}
        # One export for each chart.
        for exported in self._each("wandb", wandb_exports.read):
            for run, log in exported.items():
                if (known := by_run.setdefault(run, log)) is not log:
                    known.files, known.curves = known.files + log.files, known.curves | log.curves
                    known.notes += log.notes
        yield from (Part("wandb", self.path, log, run) for run, log in by_run.items())


def evaluation_monitor(path: PurePosixPath) -> PassedOver:
    return PassedOver(str(path), "It holds evaluation episodes, which have no training step.")
