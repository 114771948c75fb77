"""Training with no server: an experiment's curves and snapshots in a folder that can be resumed."""

import csv
import json
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from filelock import FileLock, Timeout
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rlcore.algorithms import registry
from rlcore.core import references
from rlcore.core.errors import RLCoreError, SnapshotError, SpecError
from rlcore.core.files import atomic_write
from rlcore.core.hyperparameters import traits
from rlcore.planning.resolve import resolve
from rlcore.planning.trial_run import needs_trial, trial_run
from rlcore.planning.warnings import launch_warnings
from rlcore.snapshots import thinning
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.own_code import lowercase_keys
from rlcore.spec.plan import Plan, plans
from rlcore.training.local_inputs import with_inputs
from rlcore.training.loop import Report, Training

log = logging.getLogger(__name__)

HEADER = b"name,step,value,time\n"
# They say how a run is filed and queued, not how it trains.
_LABELS = {"name", "project", "tags", "priority"}
# A folder keeps these as it began, unless they are given. They may be newer than it is.
_FIXED_AT_LAUNCH = {"action_masks", "returns", "snapshots.replay"}


@references.trusted()
def train(experiment: dict[str, Any], out: str | os.PathLike[str]) -> list[Path]:
    """Trains an experiment's seeds in turn in the folder `out`, and gives each one's last snapshot."""
    with claim(Path(out), experiment) as spec:
        runs = [RunFolder(Path(out), plan) for plan in plans(spec)]
        for run in runs:
            for _ in run.train():
                pass
    return [run.snapshots().popitem()[1] for run in runs]


@contextmanager
def claim(folder: Path, experiment: dict[str, Any]) -> Iterator[ExperimentSpec]:
    """Holds `folder` and gives the spec to train. Refuses one that is in use, or holds anything else."""
    experiment, spec_file = with_inputs(experiment), folder / "spec.json"
    spec = resolve(experiment)
    warnings = launch_warnings(spec, lowercase_keys(experiment).get("action_masks") is True)
    if not spec_file.exists() and needs_trial(plan := plans(spec)[0]) and spec.resources.device != "cuda":
        trial_run(plan)
    folder.mkdir(parents=True, exist_ok=True)
    if not spec_file.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise RLCoreError(f"{folder} holds other files. Give an empty or a new folder.")
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RLCoreError(f"Another process is training in {folder}.") from None
    try:
        if spec_file.exists():
            spec = _stored_spec(spec_file, experiment)
        else:
            with atomic_write(spec_file) as file:
                file.write(spec.model_dump_json(indent=2).encode())
        for warning in warnings:
            log.warning("%s", warning)
        yield spec
    finally:
        lock.release()


def _stored_spec(spec_file: Path, experiment: dict[str, Any]) -> ExperimentSpec:
    try:
        stored = ExperimentSpec.model_validate_json(spec_file.read_bytes())
    except ValueError:
        raise RLCoreError(f"{spec_file} is not a spec that rldeck wrote. Give another folder.") from None
    given = lowercase_keys(experiment)
    nested = {f"snapshots.{key}" for key in lowercase_keys(given.get("snapshots", {}))}
    ignored = _LABELS | (_FIXED_AT_LAUNCH - given.keys() - nested)
    if not (changes := _changes(stored, resolve(experiment), ignored)):
        return stored
    # The folder may be older than its environment's preset.
    with suppress(SpecError):
        if not _changes(stored, resolve(experiment, use_preset=False), ignored):
            return stored
    raise RLCoreError(
        f"{spec_file.parent} holds another experiment: {'; '.join(changes[:3])}. Give another folder."
    )


def _changes(stored: ExperimentSpec, spec: ExperimentSpec, ignored: set[str]) -> list[str]:
    there = _leaves(stored)
    # A stored spec leaves some hyperparameters out while they are at their defaults.
    if stored.algorithm == spec.algorithm:
        stored_config, config = map(registry.config_of, (stored, spec))
        for name in [name for name, field in type(config).model_fields.items() if traits(field).omit_default]:
            if name not in config.assumed_when_absent or name in stored.params:
                there[f"params.{name}"] = to_jsonable_python(getattr(stored_config, name))
                spec = spec.model_copy(update={"params": spec.params | {name: getattr(config, name)}})
    return [
        f"{key} is {json.dumps(there[key])} there and {json.dumps(value)} here"
        for key, value in _leaves(spec).items()
        if key not in ignored and there.get(key, value) != value
    ]


def _leaves(spec: ExperimentSpec) -> dict[str, object]:
    """With the defaults that a dump would leave out."""
    leaves: dict[str, object] = {}
    for key, value in spec:
        nested = dict(value) if isinstance(value, BaseModel) or key == "params" else None
        leaves |= {key: value} if nested is None else {f"{key}.{name}": item for name, item in nested.items()}
    return dict(to_jsonable_python(leaves))


class RunFolder:
    """`seed-N/metrics.csv` and `seed-N/step-N.zip`."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.path = folder / f"seed-{plan.seed}"
        self._plan = plan
        self.stopped_early = ""
        """Why, once `train` has come to a run's early end."""
        self._metrics = self.path / "metrics.csv"

    def snapshots(self) -> dict[int, Path]:
        """By step, oldest first."""
        named = {path.stem.removeprefix("step-"): path for path in self.path.glob("step-*.zip")}
        return dict(sorted((int(step), path) for step, path in named.items() if step.isdecimal()))

    def train(self, stopping: Callable[[], bool] = lambda: False) -> Iterator[Report]:
        """Resumes from the newest intact snapshot. Once `stopping()` is true, it saves and ends."""
        self.path.mkdir(exist_ok=True)
        snapshot = self._newest_intact()
        self._truncate_metrics(Counter(snapshot.manifest.points if snapshot else {}))
        with (
            Training(self._plan, snapshot) as training,
            self._metrics.open("a", newline="", encoding="utf-8") as file,
        ):
            for reason in training.approximate:
                log.warning("Seed %d is approximate. %s", self._plan.seed, reason)
            rows = csv.writer(file, lineterminator="\n")
            yield Report(training.step, [], snapshot_due=False)
            for report in training.run():
                if report.points:
                    now = round(time.time(), 3)
                    rows.writerows((*point, now) for point in report.points)
                    file.flush()
                stop = stopping()
                if report.snapshot_due or stop:
                    # A snapshot may never cover points that a power cut could lose.
                    os.fsync(file.fileno())
                    training.save_soon(self.path / f"step-{report.step}.zip", self._thin_older)
                yield report
                if stop:
                    break
            self.stopped_early = training.stopped_early

    def _thin_older(self) -> None:
        # Each save leaves one more behind the newest. A kill may have left another.
        for path in list(self.snapshots().values())[
            -thinning.KEPT_FOR_RESUMING - 2 : -thinning.KEPT_FOR_RESUMING
        ]:
            # One that is damaged must not end the run.
            with suppress(SnapshotError, BadZipFile):
                if thinning.will_be_thinned(manifest := SnapshotFile(path).manifest):
                    thinning.write_thinned(path, manifest, path)

    def _newest_intact(self) -> SnapshotFile | None:
        errors = []
        for path in reversed(self.snapshots().values()):
            try:
                snapshot = SnapshotFile(path)
                snapshot.verify()
            except SnapshotError as error:
                errors.append(str(error))
            else:
                for message in errors:
                    log.warning("%s Falling back to %s.", message, path.name)
                return snapshot
        if errors:
            raise SnapshotError(f"No snapshot is whole. {errors[0]}")
        return None

    def _truncate_metrics(self, covered: Counter[str]) -> None:
        """Rows are only ever appended, so those that a snapshot covers are the first."""
        if not covered:
            self._metrics.write_bytes(HEADER)
            return
        self._metrics.touch()
        with self._metrics.open("r+b") as file:
            if not all(file.readline().endswith(b"\n") for _ in range(1 + covered.total())):
                raise RLCoreError(
                    f"{self._metrics} has fewer rows than the snapshot covers. Restore it, or start anew."
                )
            file.truncate(file.tell())
