"""Training with no server: an experiment's curves and snapshots in a folder that can be resumed."""

import csv
import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from filelock import FileLock, Timeout

from rlcore.core import references
from rlcore.core.errors import RLCoreError, SnapshotError, spec_error
from rlcore.core.fields import short_repr
from rlcore.core.files import atomic_write
from rlcore.planning.forks import extended
from rlcore.planning.resolve import resolve
from rlcore.planning.trial_run import needs_trial, trial_run
from rlcore.planning.warnings import launch_warnings
from rlcore.snapshots import retention, thinning
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import Stopping
from rlcore.spec.own_code import lowercase_keys
from rlcore.spec.plan import Plan, plans
from rlcore.training import folder_layout as layout
from rlcore.training import folder_spec
from rlcore.training.code_archive import code_archive
from rlcore.training.folder_layout import RunRecord, SavedSnapshot
from rlcore.training.local_inputs import with_inputs
from rlcore.training.loop import Report, Training

log = logging.getLogger(__name__)

MAX_ERROR_CHARACTERS = 1000


@references.trusted()
def train(experiment: dict[str, Any], out: str | os.PathLike[str]) -> list[Path]:
    """Trains an experiment's seeds in turn in the folder `out`, and gives each one's last snapshot."""
    with claim(Path(out), experiment) as runs:
        for run in runs:
            for _ in run.train(keep_last=True):
                pass
    return [run.snapshots().popitem()[1] for run in runs]


@contextmanager
def claim(folder: Path, experiment: dict[str, Any], seed: int | None = None) -> Iterator[list["RunFolder"]]:
    """Gives the runs to train: all the experiment's, or that of `seed`.

    It refuses a folder that holds anything else, or in which another process trains all the seeds too.
    """
    spec = resolve(experiment := with_inputs(experiment))
    if seed is not None and seed not in spec.seeds:
        raise spec_error(
            "seeds", f"Seed {seed} is not among the spec's, {short_repr(list(spec.seeds))}. Add it there."
        )
    # Now, so that it is the code that was just imported.
    code = code_archive(spec)
    warnings = launch_warnings(spec, lowercase_keys(experiment).get("action_masks") is True)
    is_new = not (folder / layout.SPEC_FILE).exists()
    if is_new and needs_trial(plan := plans(spec)[0]) and spec.resources.device != "cuda":
        trial_run(plan)
    stored = folder_spec.settle(folder, experiment, spec)
    chosen = stored.model_copy(update={"seeds": spec.seeds if seed is None else (seed,)})
    runs = [RunFolder(folder, extended(plan, spec.steps), code) for plan in plans(chosen)]
    with _locked(folder) if seed is None else nullcontext():
        # So that an import knows of an added seed before it begins.
        for added in set(spec.seeds) - set(stored.seeds):
            layout.seed_folder(folder, added).mkdir(exist_ok=True)
        for warning in warnings:
            log.warning("%s", warning)
        yield runs


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        # Where the file system has no flock, the lock is the file itself, and outlasts a kill.
        raise RLCoreError(
            f"Another process is training in {folder}. If none is, on any node, delete {lock.lock_file}."
        ) from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """`seed-N`, with `metrics.csv`, `run.json` and each `step-N.zip`."""

    def __init__(self, folder: Path, plan: Plan, code: bytes = b"") -> None:
        """`code` is a zip of the user's own, to keep beside the snapshots."""
        self.path = layout.seed_folder(folder, plan.seed)
        self.plan = plan
        self.record = RunRecord(steps=plan.spec.steps)
        """How far it has come, once `train` has begun."""
        self._code = code
        self._metrics = self.path / layout.METRICS_FILE
        self._own_metrics: os.stat_result | None = None

    @property
    def stopped_early(self) -> str:
        """Why, once `train` has come to a run's early end."""
        return self.record.stopped_early

    def snapshots(self) -> dict[int, Path]:
        """By step, oldest first."""
        return layout.snapshots_in(self.path)

    def train(
        self, stopping: Callable[[], bool] = lambda: False, keep_last: bool = False
    ) -> Iterator[Report]:
        """Resumes from the newest intact snapshot. Once `stopping()` is true, it saves and ends.

        With `keep_last`, the last snapshot stays even under `snapshots.keep: none`.
        """
        self.path.mkdir(exist_ok=True)
        with _locked(self.path):
            snapshot = self._read_progress(keep_last)
            if self.record.final_step is not None:
                yield Report(self.record.final_step, [], snapshot_due=False)
            else:
                with self._recording_failure(stopping):
                    yield from self._train(snapshot, stopping)
            if self.record.final_step is not None:
                self.record.error = ""
                # First, or a kill could leave a run that has lost its snapshots and does not know why.
                self._write_record()
                self._discard_unkept(succeeded=True, keep_last=keep_last)

    def _read_progress(self, keep_last: bool) -> SnapshotFile | None:
        """Reads the record, extends it to the plan's budget, and gives the snapshot to resume from."""
        spec, found = self.plan.spec, layout.read_record(self.path)
        record = self.record = found or RunRecord(steps=spec.steps)
        if spec.steps < record.steps:
            raise spec_error("steps", f"A budget can only grow: give at least {record.steps:,}.")
        ended = record.final_step
        if ended is not None and spec.snapshots.keep == "none" and ended not in self.snapshots():
            if spec.steps > record.steps or keep_last:
                raise RLCoreError(
                    f"{self.path} has succeeded, and snapshots.keep: none did not keep its last snapshot. "
                    "Give another folder."
                )
            return None
        record.final_step, record.stopped_early = None, ""
        if snapshot := self._newest_intact():
            record.steps = record.steps if found else min(spec.steps, snapshot.manifest.plan.spec.steps)
            record.catch_up(snapshot)
        if spec.steps > record.steps:
            more = " It no longer stops early." if record.stopped_early else ""
            log.info("Seed %d is extended to %s steps.%s", self.plan.seed, f"{spec.steps:,}", more)
            record.ignores_stopping |= bool(record.stopped_early)
            record.steps, record.final_step, record.stopped_early = spec.steps, None, ""
        if record.ignores_stopping:
            self.plan = self.plan.model_copy(
                update={"spec": spec.model_copy(update={"stopping": Stopping()})}
            )
        return snapshot

    def _train(self, snapshot: SnapshotFile | None, stopping: Callable[[], bool]) -> Iterator[Report]:
        record, began_before = self.record, self._metrics.exists()
        self._cut_metrics(sum(snapshot.manifest.points.values()) if snapshot else 0)
        self._own_metrics, record.error = self._metrics.stat(), ""
        for step, path in self.snapshots().items():
            if snapshot and step > snapshot.manifest.step:
                # It is no part of the run any more, and must not count among the newest.
                path.replace(path.with_suffix(".damaged"))
        self._write_record()
        if self._code:
            with atomic_write(self.path / layout.CODE_FILE) as archive:
                archive.write(self._code)
        with (
            self._metrics.open("a", newline="", encoding="utf-8") as file,
            Training(self.plan, snapshot) as training,
        ):
            yield Report(training.step, [], snapshot_due=False)
            if stopping():
                return
            for reason in training.approximate:
                log.warning("Seed %d is approximate. %s", self.plan.seed, reason)
            record.resume = "exact" if began_before else ""
            record.add_reasons(training.approximate)
            self._write_record()
            rows = csv.writer(file, lineterminator="\n")
            for report in training.run():
                if report.points:
                    now = round(time.time(), 3)
                    rows.writerows((*point, now) for point in report.points)
                    file.flush()
                stop = stopping()
                if report.snapshot_due or stop:
                    # A snapshot may never cover points that a power cut could lose.
                    os.fsync(file.fileno())
                    self._save(training, report)
                yield report
                if stop:
                    break
        if training.finished:
            record.final_step, record.stopped_early = training.step, training.stopped_early

    @contextmanager
    def _recording_failure(self, stopping: Callable[[], bool]) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            # The signal that stops a job also reaches its simulators and compilers, and is no failure.
            if not stopping():
                message = str(error) if isinstance(error, RLCoreError) else repr(error)
                self.record.error = message.replace("\0", "")[:MAX_ERROR_CHARACTERS]
                with suppress(OSError, RLCoreError, ValueError):
                    self._write_record()
            raise

    def _save(self, training: Training, report: Report) -> None:
        training.finish_saving()
        on_disk = self.snapshots()
        saved = [snapshot for snapshot in self.record.snapshots if snapshot.step in on_disk]
        number = max([len(on_disk), *(snapshot.number for snapshot in saved)]) + 1
        score = report.score if report.score is not None and math.isfinite(report.score) else None
        # Before the file, so that no kill leaves one with no number.
        self.record.snapshots = [*saved, SavedSnapshot(report.step, number, score)]
        self._write_record()
        training.save_soon(self.path / f"step-{report.step}.zip", self._tidy)

    def _write_record(self) -> None:
        # Some clusters' locks hold only within a node. There, the later process takes the seed over.
        if self._own_metrics and not os.path.samestat(self._own_metrics, self._metrics.stat()):
            raise RLCoreError(f"Another process has taken over {self.path}, so this one saves no more.")
        with atomic_write(self.path / layout.RECORD_FILE) as file:
            file.write(self.record.model_dump_json().encode())

    def _tidy(self) -> None:
        self._discard_unkept()
        # Each save leaves one more behind the newest. A kill may have left another.
        for path in list(self.snapshots().values())[
            -thinning.KEPT_FOR_RESUMING - 2 : -thinning.KEPT_FOR_RESUMING
        ]:
            # One that is damaged must not end the run.
            with suppress(SnapshotError, BadZipFile):
                if thinning.will_be_thinned(manifest := SnapshotFile(path).manifest):
                    thinning.write_thinned(path, manifest, path)

    def _discard_unkept(self, succeeded: bool = False, keep_last: bool = False) -> None:
        """Those that release 0.2.0 wrote are not in the record, and stay as they did then."""
        on_disk, policy = self.snapshots(), self.plan.spec.snapshots
        saved = [snapshot for snapshot in self.record.snapshots if snapshot.step in on_disk]
        for snapshot in retention.unkept(saved, policy, succeeded):
            if not (keep_last and snapshot.step == self.record.final_step):
                on_disk[snapshot.step].unlink(missing_ok=True)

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

    def _cut_metrics(self, covered: int) -> None:
        """Rows are only ever appended, so those that a snapshot covers are the first.

        They go into a new file, which an import that is reading, or an earlier trainer, does not have open.
        """
        self._metrics.touch()
        with self._metrics.open("rb") as old, atomic_write(self._metrics) as new:
            old.readline()
            new.write(layout.METRICS_HEADER)
            for _ in range(covered):
                if not (row := old.readline()).endswith(b"\n"):
                    raise RLCoreError(
                        f"{self._metrics} has fewer rows than the snapshot covers. Restore it, or start anew."
                    )
                new.write(row)
