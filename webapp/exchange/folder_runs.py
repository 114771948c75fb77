"""Keeps an imported run equal to its seed's folder, until a worker carries it on.

Every call can be repeated without effect, and leaves a run that a worker can resume.
"""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from pydantic import BaseModel, Field, ValidationError

from rlcore.core.errors import SnapshotError, spec_error
from rlcore.core.files import file_sha256
from rlcore.snapshots import thinning
from rlcore.snapshots.retention import unkept
from rlcore.spec.experiment import CodeHash, Evaluation, Snapshots
from rlcore.training.folder_layout import RunRecord, SavedSnapshot, Step
from webapp.accounts.models import User
from webapp.code import permissions
from webapp.code.models import Code
from webapp.core.errors import Conflict
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.core.storage.deletion import delete_later
from webapp.exchange import folder_metrics
from webapp.exchange.training_folders import STORED_INPUTS, differences, why_closed
from webapp.jobs.models import State
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import configs, lifecycle, retention, snapshots
from webapp.runs.models import Experiment, Run, Snapshot
from webapp.worker_interface.payloads import SnapshotInfo

MAX_PROGRESS_BYTES = 16 * 2**20
MIXED_CODE = "Its seeds did not all train with the same code. Each run names its own."


class Progress(BaseModel):
    record: RunRecord
    """Its `snapshots` are those that the folder has now."""
    code: CodeHash = None
    code_is_given: bool = False
    """Whether a user gave it, in place of what the folder kept."""
    skipped_rows: Step = 0
    """Rows that are left out of the metrics. The first that is sent must then be the run's last."""


class ImportedProgress(BaseModel):
    needs_all_rows: bool = Field(
        False, description="Nothing was done, as the rows do not continue the run's."
    )
    points: int = Field(0, description="Number of points added.")
    wanted: list[int] = Field([], description="Steps of the snapshots to send. Then send this again.")
    notes: list[str] = []


def import_progress(
    user: User, run_id: str, sent: "UploadedFile[Any]", metrics: "UploadedFile[Any]"
) -> ImportedProgress:
    try:
        progress = Progress.model_validate_json(sent.read(MAX_PROGRESS_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        raise spec_error(".".join(map(str, ("progress", *first["loc"]))), f"{first['msg']}.") from None
    _open_run(user, Run.objects.get(pk=run_id))
    assert metrics.file
    points, first_name = folder_metrics.read(metrics.file)
    with transaction.atomic():
        run, reply = _open_run(user, lifecycle.locked(run_id)), ImportedProgress()
        if progress.skipped_rows:
            if not (first_name and _continues(run, progress.skipped_rows, first_name, points[first_name])):
                return ImportedProgress(needs_all_rows=True)
            fresh = points | {first_name: points[first_name][1:]}
        else:
            fresh = _reconcile(user, run, points, reply.notes)
        series.append(run.id, fresh)
        reply.points = sum(map(len, fresh.values()))
        run.step = max([run.step, *(int(part.steps.max()) for part in fresh.values() if len(part))])
        _update_plan(user, run, progress, reply.notes)
        reply.wanted = _wanted(run, progress.record)
        _update_state(run, progress.record, complete=not reply.wanted or run.state == State.SUCCEEDED)
        if reply.points:
            lifecycle.event(run, f"{reply.points:,} points imported by {user}.").save()
    return reply


def _open_run(user: User, run: Run) -> Run:
    permissions.check(user, run.spec)
    if reason := why_closed(run):
        raise Conflict(reason)
    return run


def _continues(run: Run, skipped_rows: int, name: str, points: Points) -> bool:
    """A folder is only ever cut at its end. So if it still has the run's last row, it has all before."""
    counts = series.counts(run.id)
    return (
        sum(counts.values()) == skipped_rows + 1
        and name in counts
        and folder_metrics.common_length(run.id, name, points[:1], counts[name] - 1) == 1
    )


def _reconcile(user: User, run: Run, points: dict[str, Points], notes: list[str]) -> dict[str, Points]:
    """Cuts the run back to where it agrees with the whole of the folder's metrics, and gives the rest."""
    counts = series.counts(run.id)
    common = {name: folder_metrics.common_length(run.id, name, part) for name, part in points.items()}
    fresh = {name: part[common[name] :] for name, part in points.items() if len(part) > common[name]}
    surplus = {name: count for name, count in counts.items() if count > common.get(name, 0)}
    if not surplus:
        return fresh
    last_stored = max(folder_metrics.last_point(run.id, *end).milliseconds[0] for end in surplus.items())
    if not fresh or max(part.milliseconds[-1] for part in fresh.values()) < last_stored:
        raise Conflict(
            "The run has later points than the folder, so it is left as it is. "
            "The folder is an older copy, or has only just resumed from a snapshot."
        )
    series.cut(run.id, common)
    for snapshot in run.snapshots.all():
        if any(count > common.get(name, 0) for name, count in snapshot.counts.items()):
            _take_from_run(user, snapshot, notes)
    ends = (int(part.steps[: common[name]].max()) for name, part in points.items() if common[name])
    run.step = max([0, *ends, *run.snapshots.values_list("step", flat=True)])
    notes.insert(
        0, f"The folder went back to a snapshot, so its new points replace those after step {run.step:,}."
    )
    for note in notes:
        lifecycle.event(run, note).save()
    return fresh


def _take_from_run(user: User, snapshot: Snapshot, notes: list[str]) -> None:
    if Snapshot.objects.filter(pk=snapshot.pk, pinned=True).update(run=None, uploader=user):
        notes.append(f"The pinned snapshot at step {snapshot.step:,} stays, as an upload.")
    else:
        retention.discard(snapshot)


def _update_plan(user: User, run: Run, progress: Progress, notes: list[str]) -> None:
    # A user may have extended it here, and paused it before any worker took it.
    spec = run.spec | {"steps": max(progress.record.steps, run.spec["steps"])}
    if progress.record.ignores_stopping:
        spec.pop("stopping", None)
    if progress.code and progress.code != spec.get("code") and _takes_code(user, run, progress, notes):
        spec["code"] = progress.code
        lifecycle.event(run, f"Its code is now {progress.code[: configs.SHOWN_OF_HASH]}.").save()
        _update_experiment_code(run, progress.code)
    if spec != run.spec:
        run.plan, run.steps, run.config_hash = (
            run.plan | {"spec": spec},
            spec["steps"],
            configs.register(spec),
        )
        run.save(update_fields=["plan", "steps", "config_hash"])


def _takes_code(user: User, run: Run, progress: Progress, notes: list[str]) -> bool:
    permissions.require(user, "code", "Your own code")
    if not (code := Code.objects.select_for_update().filter(pk=progress.code).first()):
        raise spec_error("code", "No stored code has that hash.")
    present = Code.objects.filter(pk=run.spec.get("code")).first()
    # A whole folder that a user gave has files that `rldeck train` does not know to keep.
    if progress.code_is_given or not present or dict(present.files).keys() <= dict(code.files).keys():
        return True
    if not dict(code.files).items() <= dict(present.files).items():
        notes.append("Its code has changed, but the code here has more files, and stays. Give --code DIR.")
    return False


def _update_experiment_code(run: Run, code: str) -> None:
    experiment = Experiment.objects.select_for_update().get(pk=run.experiment_id)
    others = experiment.runs.exclude(pk=run.pk).filter(step__gt=0)
    experiment.warnings = [warning for warning in experiment.warnings if warning != MIXED_CODE]
    if others.exclude(plan__spec__code=code).exists():
        experiment.warnings.append(MIXED_CODE)
    else:
        experiment.code_id = experiment.spec["code"] = code
    experiment.save(update_fields=["warnings", "code", "spec"])


def _wanted(run: Run, record: RunRecord) -> list[int]:
    """The folder's snapshots that the run lacks, less those that `snapshots.keep` would discard at once."""
    here = {row[0]: SavedSnapshot(*row) for row in run.snapshots.values_list("step", "number", "score")}
    missing = [saved for saved in record.snapshots if saved.step not in here]
    policy = Snapshots.model_validate(run.spec["snapshots"])
    if missing and policy.keep != "all":
        scores = _evaluations(run, series.counts(run.id))[1]
        missing = [saved._replace(score=scores.get(saved.step)) for saved in missing]
    discarded = unkept(sorted([*here.values(), *missing]), policy, _has_succeeded(run, record))
    return [saved.step for saved in missing if saved not in discarded]


def _evaluations(run: Run, counts: Mapping[str, int]) -> tuple[dict[int, float], dict[int, float]]:
    """The evaluation's return and its score, by step, where they are finite."""
    score = f"eval/{Evaluation.model_validate(run.spec['evaluation']).score}"
    # Where no wrapper can shape rewards, the shaped return is the return.
    if score == "eval/shaped_return" and score not in counts:
        score = "eval/return"

    def by_step(name: str) -> dict[int, float]:
        points = series.read(run.id, name, stop=counts.get(name, 0))
        pairs = zip(points.steps.tolist(), points.values.tolist(), strict=True)
        return {step: value for step, value in pairs if math.isfinite(value)}

    return by_step("eval/return"), by_step(score)


def _has_succeeded(run: Run, record: RunRecord) -> bool:
    return record.final_step is not None and record.steps == run.steps


def _update_state(run: Run, record: RunRecord, complete: bool) -> None:
    """The run succeeds only once it has all that it keeps, so that an import that broke off shows as one."""
    newest = run.snapshots.last()
    has_last = run.spec["snapshots"]["keep"] == "none" or (newest and newest.step == record.final_step)
    record.add_reasons(run.approximate)
    for reason in record.approximate:
        if reason not in run.approximate:
            lifecycle.event(run, f"The resume is approximate. {reason}").save()
    state, message, reason = State.PAUSED, "It has not finished in its folder.", ""
    if _has_succeeded(run, record) and complete and has_last:
        run.step, state, reason = record.final_step or 0, State.SUCCEEDED, record.stopped_early
        message = f"{'Stopped early' if reason else 'Finished'} at step {run.step:,}. {reason}".strip()
    elif record.error:
        state, message = State.FAILED, record.error
    elif run.state == State.CANCELLED:
        state = State.CANCELLED
    Run.objects.filter(pk=run.pk).update(
        step=run.step,
        resume=record.resume,
        approximate=record.approximate,
        runtime=newest.runtime if newest else run.runtime,
    )
    lifecycle.follow_folder(run, state, message, reason)
    if state == State.SUCCEEDED:
        retention.apply_policy(run, succeeded=True)


def import_snapshot(user: User, run_id: str, sent: "UploadedFile[Any]", number: int) -> None:
    run = _open_run(user, Run.objects.get(pk=run_id))
    path, file = snapshots.received(sent)
    manifest = file.manifest
    info = SnapshotInfo.of_file(path, counts=manifest.points)
    if manifest.plan.seed != run.seed or manifest.plan.horizon != run.plan["horizon"] or manifest.plan.spans:
        raise SnapshotError(f"{sent.name} is of another seed, or of a run with other schedules.")
    if differs := differences(run.spec, info.plan["spec"]):
        raise SnapshotError(f"{sent.name} is of a run with another {differs}.")
    spec = {name: value for name, value in info.plan["spec"].items() if name not in STORED_INPUTS}
    ours = (*STORED_INPUTS, "name", "project")
    info.plan["spec"] = spec | {name: run.spec[name] for name in ours if name in run.spec}
    returns, scores = _evaluations(run, manifest.points)
    info.eval_return, info.score = returns.get(info.step), scores.get(info.step)
    with _storage_folder(run) as folder:
        snapshot = snapshots.new_row(info, key=f"{folder}step-{info.step}.zip", number=number)
        store().put(snapshot.key, path)
        if thinning.will_be_thinned(manifest):
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                thinning.write_thinned(path, manifest, thin := Path(scratch, "thinned.zip"))
                snapshot.thin_key = f"{folder}step-{info.step}-thinned.zip"
                snapshot.thin_size, snapshot.thin_sha256 = thin.stat().st_size, file_sha256(thin)
                store().put(snapshot.thin_key, thin)
        _register(user, run_id, snapshot, manifest.approximate)


@contextmanager
def _storage_folder(run: Run) -> Iterator[str]:
    """A folder for one request's files. Those that no row refers to by its end are deleted."""
    folder = f"runs/{run.id}/import-{new_id()}/"
    try:
        yield folder
    finally:
        delete_later(folder)


@transaction.atomic
def _register(user: User, run_id: str, snapshot: Snapshot, approximate: list[str]) -> None:
    run = _open_run(user, lifecycle.locked(run_id))
    if run.snapshots.filter(step=snapshot.step).exists():
        return
    counts = series.counts(run.id)
    if any(count > counts.get(name, 0) for name, count in snapshot.counts.items()):
        raise SnapshotError(f"metrics.csv has fewer rows than the snapshot at step {snapshot.step:,} covers.")
    snapshot.run, snapshot.project_id = run, run.experiment.project_id
    snapshot.save(force_insert=True)
    reasons = list(dict.fromkeys([*run.approximate, *approximate]))
    Run.objects.filter(pk=run_id).update(
        step=max(run.step, snapshot.step),
        approximate=reasons,
        resume="approximate" if reasons else run.resume,
    )
    retention.apply_policy(run)
