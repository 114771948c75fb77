"""Serves a worker from a process that has the credentials of the database, Redis and storage."""

import contextlib
import json
from pathlib import Path

from django.db import connection
from django.db.models.functions import Now
from redis import RedisError

from webapp.code.models import Probe
from webapp.core import broker
from webapp.core.database import outage_as_unavailable
from webapp.core.storage import store
from webapp.jobs.leases import ShortJobLease
from webapp.metrics import live
from webapp.metrics.points import Points
from webapp.runs.leases import RunLease
from webapp.runs.playbacks import PlaybackLease
from webapp.worker_backend import assignments
from webapp.worker_interface.payloads import (
    AttemptResult,
    JobFailure,
    JobInterruption,
    LeaseKey,
    LivePoints,
    PlaybackAssignment,
    PlaybackResult,
    ProbeAssignment,
    ProbeResult,
    Registration,
    RunAssignment,
    ShortJobResult,
    StoredSnapshot,
    WriteBatch,
)
from webapp.worker_interface.server import DATASET_FILE, VIDEO_FILE
from webapp.workers.inventory import Usage
from webapp.workers.models import Worker, WorkerToken


class DirectServer:
    """Implements `worker_interface.server.Server`, where each method is described."""

    @outage_as_unavailable()
    def register(self, worker: Registration, usage: Usage) -> None:
        save_worker(worker, _with_redis_state(usage))

    @outage_as_unavailable()
    def report_usage(self, worker_id: str, usage: Usage) -> bool:
        return bool(Worker.objects.filter(pk=worker_id).update(**heartbeat_fields(_with_redis_state(usage))))

    @outage_as_unavailable()
    def deregister(self, worker_id: str) -> None:
        Worker.objects.filter(pk=worker_id).update(stopped=True)

    @outage_as_unavailable()
    def claim_run(self, lease: LeaseKey) -> RunAssignment:
        return assignments.of_run(_run_lease(lease).claim(lease.holder))

    @outage_as_unavailable()
    def claim_playback(self, lease: LeaseKey) -> PlaybackAssignment:
        return assignments.of_playback(_playback_lease(lease).claim(lease.holder))

    @outage_as_unavailable()
    def claim_probe(self, lease: LeaseKey) -> ProbeAssignment:
        return assignments.of_probe(_probe_lease(lease).claim(lease.holder))

    @outage_as_unavailable()
    def renew(self, lease: LeaseKey) -> None:
        (_run_lease(lease) if lease.kind == "run" else _short_job_lease(lease)).renew()

    @outage_as_unavailable()
    def begin_attempt(
        self, lease: LeaseKey, snapshot: StoredSnapshot | None, damaged: dict[str, str]
    ) -> dict[str, int]:
        return _run_lease(lease).begin(snapshot, damaged)

    @outage_as_unavailable()
    def requested_action(self, lease: LeaseKey) -> str:
        return _run_lease(lease).requested_action()

    @outage_as_unavailable()
    def write(self, lease: LeaseKey, sequence: int, batch: WriteBatch) -> None:
        _run_lease(lease).write(sequence, batch)

    def publish(self, lease: LeaseKey, points: list[LivePoints]) -> None:
        slices = (
            live.Slice.of(part.name, lease.attempt, part.start, Points.of(**dict(part.points)))
            for part in points
        )
        with contextlib.suppress(RedisError):
            live.publish(lease.job_id, slices)

    @outage_as_unavailable()
    def finish_attempt(self, lease: LeaseKey, sequence: int, result: AttemptResult) -> None:
        _run_lease(lease).finish(sequence, result)

    @outage_as_unavailable()
    def finish_short_job(self, lease: LeaseKey, result: ShortJobResult) -> None:
        match result:
            case PlaybackResult():
                _playback_lease(lease).store_result(result)
            case ProbeResult():
                _probe_lease(lease).succeed(results=json.dumps(result.results))
            case JobFailure():
                _short_job_lease(lease).fail(result.error)
            case JobInterruption():
                _short_job_lease(lease).retry(result.cause, result.is_fault)

    def download(self, lease: LeaseKey, key: str, folder: Path) -> contextlib.AbstractContextManager[Path]:
        return store().local_copy(key, folder)

    def upload(self, lease: LeaseKey, file_name: str, source: Path) -> None:
        store().put(upload_key(lease, file_name), source)

    @outage_as_unavailable()
    def discard_uploads(self, lease: LeaseKey) -> None:
        _run_lease(lease).discard_uploads()

    def disconnect(self) -> None:
        connection.close()


def save_worker(worker: Registration, usage: Usage, token: WorkerToken | None = None) -> None:
    if Worker.objects.filter(pk=worker.id).exclude(token=token).exists():
        raise ValueError(f"Another worker has the id {worker.id}.")
    fields = worker.model_dump(exclude={"id"}) | heartbeat_fields(usage)
    Worker.objects.update_or_create(pk=worker.id, token=token, defaults=fields)
    broker.wake_scheduler()


def heartbeat_fields(usage: Usage) -> dict[str, object]:
    return {"heartbeat": Now(), "usage": usage.model_dump()}


def upload_key(lease: LeaseKey, file_name: str) -> str:
    if lease.kind == "run":
        return _run_lease(lease).folder + file_name
    playback = _playback_lease(lease)
    keys = {VIDEO_FILE: playback.video_key, DATASET_FILE: playback.dataset_key}
    if lease.kind != "playback" or file_name not in keys:
        raise ValueError(f"A {lease.kind} has no file named {file_name}.")
    return keys[file_name]


def _run_lease(key: LeaseKey) -> RunLease:
    return RunLease(key.job_id, key.attempt)


def _playback_lease(key: LeaseKey) -> PlaybackLease:
    return PlaybackLease(key.job_id, key.attempt)


def _probe_lease(key: LeaseKey) -> ShortJobLease[Probe]:
    return ShortJobLease(Probe, key.job_id, key.attempt)


def _short_job_lease(key: LeaseKey) -> PlaybackLease | ShortJobLease[Probe]:
    return _playback_lease(key) if key.kind == "playback" else _probe_lease(key)


def _with_redis_state(usage: Usage) -> Usage:
    """Jobs reach a Celery worker through Redis, so its heartbeat says whether that answers here."""
    try:
        reachable = bool(broker.client().ping())
    except RedisError:
        reachable = False
    usage.redis_reachable = reachable
    return usage
