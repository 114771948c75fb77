"""Makes one external run from the log files of one folder."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

import numpy as np
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from pydantic import Field

from rlcore.core.fields import Count, StrictModel, validate
from rlcore.spec.experiment import Label
from webapp.accounts import idempotency
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core import log_files
from webapp.exchange import csv_logs, event_files
from webapp.exchange.parsed_logs import ParsedLogs, UnreadableLog
from webapp.metrics import names, series
from webapp.metrics.points import Points
from webapp.projects import access
from webapp.runs import external, lifecycle
from webapp.runs.models import Run

MAX_CSV_BYTES = 256 * 2**20

_SEED = re.compile(r"(?:^|[\W_])(?:seed[-_= ]?|s)(\d{1,15})(?=$|[\W_])", re.ASCII | re.IGNORECASE)


class ImportOptions(StrictModel):
    """What log files cannot say about their run."""

    folder: str = Field("imported", max_length=2000, description="Folder path, which names the run.")
    project: Label = "default"
    experiment: Label | None = Field(
        None, description="Experiment name. Default: the path, without a part such as seed_3."
    )
    seed: Count | None = Field(
        None, ge=0, description="Seed. Default: from a part of the path such as seed_3."
    )
    algorithm: Label | None = None
    env: Label | None = Field(None, description="Environment id. Default: the one that a monitor file names.")


class Imported(NamedTuple):
    run: Run
    outcome: Literal["created", "extended", "unchanged"]
    points: int
    notes: list[str]


def import_files(owner: User, options: ImportOptions, files: Sequence["UploadedFile[Any]"]) -> Imported:
    """Imports one folder's logs.

    A folder that was imported before is not doubled: its run gets the new points.
    """
    logs = read(files)
    given = _identity(options, logs)
    source = idempotency.digest([owner.pk, options.project, options.folder])
    with transaction.atomic():
        external.lock_owner(owner)
        for earlier in Run.objects.filter(source=source).select_for_update():
            access.require(owner, earlier.project, Role.MEMBER)
            if (fresh := _new_points(earlier, logs.series)) is not None:
                added = sum(map(len, fresh.values()))
                if added:
                    external.store(earlier, fresh)
                    audit_log.add_subject(earlier.project, earlier)
                    lifecycle.event(earlier, f"{added:,} more points imported by {owner}.").save()
                return Imported(earlier, "extended" if added else "unchanged", added, logs.notes)
        run = external.begin(owner, given, f"Imported by {owner} from {len(files)} files.", source)
        run.began = logs.began or run.began
        external.store(run, logs.series)
        for note in logs.notes:
            lifecycle.event(run, note).save()
        external.finish(
            run.id,
            external.RunFinish(error="Its logs do not say how it ended, so it counts as succeeded."),
            owner,
        )
        # It ended long ago, so nobody waits to hear of it.
        run.events.update(needs_notification=False)
    return Imported(run, "created", sum(map(len, logs.series.values())), logs.notes)


def read(files: Sequence["UploadedFile[Any]"]) -> ParsedLogs:
    by_kind: dict[str, list[tuple[str, Any]]] = {"events": [], "monitor": [], "progress": []}
    for file in sorted(files, key=lambda file: str(file.name)):
        if not (kind := log_files.kind(str(file.name))):
            raise UnreadableLog(f"{file.name} is not named like {log_files.DESCRIPTION}.")
        if kind != "events" and (file.size or 0) > MAX_CSV_BYTES:
            raise UnreadableLog(
                f"{file.name} is over the limit of {MAX_CSV_BYTES // 2**20} MiB for a CSV file."
            )
        by_kind[kind].append((str(file.name), file if kind == "events" else file.read()))
    if len(by_kind["progress"]) > 1:
        raise UnreadableLog(
            f"{' and '.join(name for name, _ in by_kind['progress'])} are of different runs. "
            "Give each its own folder."
        )
    parts = [
        *([csv_logs.monitors(by_kind["monitor"])] if by_kind["monitor"] else []),
        event_files.read(by_kind["events"]),
    ]
    began = min((part.began for part in parts if part.began), default=None)
    parts[-1:-1] = [csv_logs.progress(name, content, began or 0) for name, content in by_kind["progress"]]
    whole = ParsedLogs(began=began, env=parts[0].env, notes=[note for part in parts for note in part.notes])
    for part in parts:
        # Of a metric that both have, the CSV file has more digits.
        whole.series |= {
            name: points
            for name, points in part.series.items()
            if len(points) > len(whole.series.get(name, ()))
        }
    whole.series = {
        ours: whole.series[theirs] for theirs, ours in names.SYNONYMS.items() if theirs in whole.series
    } | whole.series
    if not whole.series:
        raise UnreadableLog(
            f"There are no points in {', '.join(str(file.name) for file in files[:5]) or 'the upload'}."
        )
    return whole


def _identity(options: ImportOptions, logs: ParsedLogs) -> external.ExternalRun:
    path = options.folder.replace("\\", "/").strip("/") or "imported"
    seed, family = options.seed, None
    # Only a path that says "seed" groups runs. PPO_1 and PPO_2 may as well be different hyperparameters.
    with contextlib.suppress(ValueError):
        *_, match = _SEED.finditer(path)
        seed = int(match[1]) if seed is None else seed
        family = (path[: match.start()] + path[match.end() :]).strip("/_- ")[-200:] or None
    experiment = options.experiment or family
    given = {
        "name": (PurePosixPath(path).name if experiment == family and family else path)[-200:],
        "experiment": experiment,
        "seed": seed,
        "env": options.env or logs.env,
    }
    return validate(external.ExternalRun, options.model_dump(include={"project", "algorithm"}) | given)


def _new_points(run: Run, read_now: dict[str, Points]) -> dict[str, Points] | None:
    """The points that the run lacks, or None if these are not its logs."""
    counts = series.counts(run.id)
    if not counts.keys() & read_now.keys():
        return None
    for name in counts.keys() & read_now.keys():
        stored = series.read(run.id, name, stop=len(read_now[name]))
        again = read_now[name][: len(stored)]
        # Closely, not exactly: an event file and a spreadsheet both keep fewer digits.
        if not (
            np.array_equal(stored.steps, again.steps)
            and np.allclose(stored.values, again.values, 1e-6, equal_nan=True)
        ):
            return None
    return {name: points[counts.get(name, 0) :] for name, points in read_now.items()}
