"""Finds the trainings in a tree of folders. Only one of them is in memory at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from rlcore.core.fields import MAX_SERIES
from rlcore.logs import folders, joining, labels, returns
from rlcore.logs.files import LogFile
from rlcore.logs.folders import Folder, Part, PassedOver
from rlcore.logs.labels import Labels
from rlcore.logs.parsed import Curve, Log

# Enough of a curve's start to recognise its training by.
EPISODES_IN_A_SAMPLE, POINTS_IN_A_SAMPLE = 2000, 20


class Training(NamedTuple):
    folder: PurePosixPath
    log: Log
    """Its files are named by their whole paths."""
    labels: Labels


class _Config(NamedTuple):
    values: dict[str, Any]
    files: list[str]


class LogTree:
    def __init__(self, files: Iterable[LogFile]) -> None:
        by_folder = defaultdict(list)
        for file in files:
            by_folder[file.path.parent].append(file)
        self._read = lru_cache(maxsize=2)(lambda path: Folder(path, by_folder[path]))
        self.passed_over: list[PassedOver] = []
        self._configs: dict[PurePosixPath, _Config] = {}
        self._indices: dict[Log, int] = {}
        samples = []
        for path in sorted(by_folder):
            folder = self._read(path)
            self.passed_over += folder.passed_over
            if folder.config_files:
                self._configs[path] = _Config(
                    folder.config, [str(path / name) for name in folder.config_files]
                )
            for index, part in enumerate(folder.parts):
                samples.append(part._replace(log=_sample(part.log), ended=part.log.ended))
                self._indices[samples[-1].log] = index
        self._with_logs = {part.folder for part in samples}
        groups = joining.grouped(self._without_evaluation_monitors(samples, by_folder))
        self._groups = sorted(groups, key=lambda group: (_home(group), self._indices[group[0].log]))
        used = {path for group in groups for path in self._config_folders(group)}
        self.passed_over += [
            PassedOver(name, "No log belongs with these hyperparameters.")
            for path in self._configs.keys() - used
            for name in self._configs[path].files
        ]
        self.passed_over.sort()

    def _without_evaluation_monitors(
        self, parts: list[Part], files: dict[PurePosixPath, list[LogFile]]
    ) -> list[Part]:
        """A monitor in a folder named eval is a training's only if no other log is near it."""
        kept = []
        for part in parts:
            monitors = [file for file in files[part.folder] if file.name in part.log.files]
            beside = (other for other in parts if other is not part and other.kind != "evaluations")
            if all(file.is_evaluation_monitor for file in monitors) and any(
                other.folder.is_relative_to(part.folder.parent) for other in beside
            ):
                self.passed_over += [folders.evaluation_monitor(file.path) for file in monitors]
            else:
                kept.append(part)
        return kept

    def _config_folders(self, group: list[Part]) -> list[PurePosixPath]:
        """Its own, and those just below with no log of their own, as the zoo has."""
        own = {part.folder for part in group if part.kind != "wandb"}
        return [
            path
            for path in self._configs
            if path in own or (path.parent in own and path not in self._with_logs)
        ]

    def __iter__(self) -> Iterator[Training]:
        return self._trainings(lambda part: self._read(part.folder).parts[self._indices[part.log]])

    def samples(self) -> Iterator[Training]:
        """The same trainings with only their first points, which needs no reading."""
        return self._trainings(lambda part: part)

    def _trainings(self, load: Callable[[Part], Part]) -> Iterator[Training]:
        for group in self._groups:
            log = _merged(list(map(load, group)))
            for path in self._config_folders(group):
                log.config = log.config | self._configs[path].values
                log.files += self._configs[path].files
            _note_missing_monitors(log, group)
            # The deepest path says most, as seed_0/PPO_1 does.
            paths = sorted(
                {_home(group), *(_home([part]) for part in group)}, key=lambda path: len(path.parts)
            )
            yield Training(_home(group), log, _labels(paths, log.config))


def _sample(log: Log) -> Log:
    def start_of(curve: Curve, count: int) -> Curve:
        # A copy, as a slice would keep the whole in memory.
        return curve.at(np.arange(min(count, curve.size)))

    counts = defaultdict(lambda: POINTS_IN_A_SAMPLE, {returns.EPISODE_RETURN: EPISODES_IN_A_SAMPLE})
    return replace(log, curves={name: start_of(curve, counts[name]) for name, curve in log.curves.items()})


def _home(group: list[Part]) -> PurePosixPath:
    """The folder that names the training: the highest of its own, or else its monitors'."""
    highest = min(group, key=lambda part: len(part.folder.parts))
    is_above_all = all(part.folder.is_relative_to(highest.folder) for part in group)
    part = highest if is_above_all else next((part for part in group if part.kind == "monitor"), highest)
    return part.folder / part.name.replace("/", "_")


def _labels(paths: list[PurePosixPath], config: dict[str, Any]) -> Labels:
    first, *others = (labels.labels_of(path, config) for path in paths)
    for other in others:
        first = first._replace(
            **{key: getattr(other, key) for key, own in first._asdict().items() if own is None}
        )
    return first


def _merged(parts: list[Part]) -> Log:
    began = min((part.log.began for part in parts if part.log.began), default=None)
    whole = Log([], began=began, step_unit=parts[0].log.step_unit)
    for part in parts:
        log, offset = part.log, 0 if part.log.began else began or 0
        for name, curve in log.curves.items():
            # Of a metric that both have, the CSV file has more digits. It comes later.
            if name not in whole.curves or curve.size >= whole.curves[name].size + (
                part.kind == "evaluations"
            ):
                whole.curves[name] = curve._replace(times=curve.times + offset) if offset else curve
        whole.files += [str(part.folder / name) for name in log.files]
        whole.fingerprints |= log.fingerprints
        whole.config = log.config | whole.config
        whole.notes += [note for note in dict.fromkeys(log.notes) if note not in whole.notes]
    whole.resumed_at = min((part.log.resumed_at for part in parts if part.log.resumed_at), default=None)
    whole.curves = returns.under_our_names(whole.curves) | whole.curves
    if len(whole.curves) > MAX_SERIES:
        whole.notes.append(
            f"It has {len(whole.curves):,} metrics, and only the first {MAX_SERIES:,} are kept."
        )
        whole.curves = dict(list(whole.curves.items())[:MAX_SERIES])
    return whole


def _note_missing_monitors(log: Log, group: list[Part]) -> None:
    count = sum(len(part.log.files) for part in group if part.kind == "monitor")
    if count and isinstance(expected := log.config.get("n_envs"), int) and count < expected:
        log.notes.append(
            f"It has {count} monitor files for {expected} environments. If some are missing, the steps of "
            "episode/return are too low."
        )
