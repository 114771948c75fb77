"""Turns a claimed job's rows into the plain data that its worker needs."""

import json
from collections.abc import Mapping
from typing import Any

from django.conf import settings

from rlcore.planning.validation import ValidationRequest
from webapp.code.models import Code, Probe
from webapp.datasets.models import DatasetPart
from webapp.runs import files, inputs
from webapp.runs.models import Playback, Run, Snapshot
from webapp.worker_interface.payloads import (
    KeptFile,
    PlaybackAssignment,
    PlayedSnapshot,
    ProbeAssignment,
    RunAssignment,
    StoredFile,
    StoredSnapshot,
)


def of_run(run: Run) -> RunAssignment:
    # A fork falls back on the snapshot that it was forked from.
    candidates = (run.snapshots.reverse(), Snapshot.objects.filter(forks=run))
    start = run.experiment.start if run.spec.get("start_from") else None
    return RunAssignment(
        plan=run.plan,
        is_script=run.script,
        gpu=run.gpu,
        pause_at=run.pause_at,
        started_before=bool(run.runtime),
        approximate=run.approximate,
        running_seconds=run.running_seconds,
        snapshots=[
            StoredSnapshot(**row) for rows in candidates for row in rows.values(*StoredSnapshot.model_fields)
        ],
        code=_code(run.spec),
        dataset=list(map(_file, inputs.parts(run.spec))) if run.spec.get("dataset") else [],
        start_from=_file(start) if start else None,
        files={file.path: KeptFile(size=file.size, sha256=file.sha256) for file in files.kept(run)},
        max_file_bytes=settings.MAX_FILES_BYTES,
    )


def of_playback(playback: Playback) -> PlaybackAssignment:
    row = playback.snapshot
    snapshot = PlayedSnapshot(key=row.key, label=str(row), spec=row.plan["spec"]) if row else None
    return PlaybackAssignment(
        snapshot=snapshot,
        code=_code(snapshot.spec) if snapshot else None,
        episodes=playback.episodes,
        seed=playback.seed,
        records_video=playback.records_video,
        records_dataset=bool(playback.dataset),
        noise=playback.noise,
        env_args=playback.env_args,
        max_dataset_bytes=settings.MAX_UPLOAD_BYTES,
    )


def of_probe(probe: Probe) -> ProbeAssignment:
    requests = json.loads(probe.requests)
    return ProbeAssignment(requests=requests, code=_code(ValidationRequest.model_validate(requests[0]).spec))


def readable_keys(job: Run | Playback | Probe) -> set[str]:
    """The stored files that the job's assignment names."""
    named: list[StoredFile | PlayedSnapshot | None]
    if isinstance(job, Run):
        run = of_run(job)
        named = [run.code, run.start_from, *run.snapshots, *run.dataset]
    elif isinstance(job, Playback):
        playback = of_playback(job)
        named = [playback.code, playback.snapshot]
    else:
        named = [of_probe(job).code]
    return {file.key for file in named if file}


def _code(spec: Mapping[str, Any]) -> StoredFile | None:
    """The spec's code. None if it names none, or if that is no longer stored."""
    code = Code.objects.only("key").filter(pk=spec["code"]).first() if spec.get("code") else None
    return _file(code) if code else None


def _file(row: Code | DatasetPart | Snapshot) -> StoredFile:
    return StoredFile(key=row.key, sha256=row.sha256)
