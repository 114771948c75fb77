"""Serves a worker that has only a token, which lets it touch only the attempts that were given to it."""

from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from pydantic import NonNegativeInt, validate_call

from webapp.code.models import Probe
from webapp.core import release
from webapp.core.errors import LeaseLost
from webapp.core.storage import store
from webapp.core.storage.deletion import delete_later
from webapp.jobs.models import State
from webapp.runs.leases import RunLease
from webapp.runs.models import Playback, Run, Snapshot
from webapp.scheduler import slurm
from webapp.worker_backend import assignments, uploads
from webapp.worker_backend.server import DirectServer, heartbeat_fields, save_worker, upload_key
from webapp.worker_interface.http import PIECE_BYTES
from webapp.worker_interface.payloads import (
    AttemptResult,
    HeartbeatReply,
    JobKind,
    LeaseKey,
    LivePoints,
    PlaybackAssignment,
    ProbeAssignment,
    Registration,
    RunAssignment,
    ServerSettings,
    ShortJobResult,
    StoredSnapshot,
    UnclaimedJob,
    Upload,
    WriteBatch,
)
from webapp.worker_interface.slurm import SlurmDemand, SlurmReport
from webapp.workers.inventory import Usage
from webapp.workers.models import WorkerToken

_JOBS: dict[JobKind, Any] = {"run": Run, "playback": Playback, "probe": Probe}
_NO_CLAIM = "claim = ''"
# Every heartbeat asks this, and the ORM's three queries would double its cost.
_UNCLAIMED_JOBS = " UNION ALL ".join(
    f"SELECT '{kind}', id, attempt FROM {model._meta.db_table} "
    f"WHERE worker_id = %(worker)s AND state = 'running' AND {'NOT claimed' if model is Run else _NO_CLAIM}"
    for kind, model in _JOBS.items()
)


class TokenServer:
    """Each public method is a call that a worker may make. `worker_interface.server` describes most."""

    def __init__(self, token: WorkerToken) -> None:
        self._token, self._direct = token, DirectServer()

    def _job(self, lease: LeaseKey, kind: JobKind | None = None) -> QuerySet[Any]:
        """The job's row. Another token's attempt is answered like one that is over."""
        job: QuerySet[Any] = _JOBS[lease.kind].objects.filter(
            pk=lease.job_id, attempt=lease.attempt, state=State.RUNNING, worker__token=self._token
        )
        if kind not in (None, lease.kind) or not job.exists():
            raise LeaseLost
        return job

    @validate_call
    def get_settings(self) -> ServerSettings:
        return ServerSettings(
            release=release.name(),
            lost_seconds=settings.LOST_SECONDS,
            hang_seconds=settings.HANG_SECONDS,
            stop_seconds=settings.STOP_SECONDS,
        )

    @validate_call
    def register(self, worker: Registration, usage: Usage) -> None:
        save_worker(worker, usage, self._token)

    @validate_call
    def report_usage(self, worker_id: str, usage: Usage) -> HeartbeatReply:
        if not self._token.workers.filter(pk=worker_id).update(**heartbeat_fields(usage)):
            return HeartbeatReply(known=False)
        with connection.cursor() as cursor:
            cursor.execute(_UNCLAIMED_JOBS, {"worker": worker_id})
            jobs = [
                UnclaimedJob(kind=kind, job_id=job_id, attempt=attempt) for kind, job_id, attempt in cursor
            ]
        return HeartbeatReply(known=True, jobs=jobs)

    @validate_call
    def deregister(self, worker_id: str) -> None:
        self._token.workers.filter(pk=worker_id).update(stopped=True)

    @validate_call
    def claim_run(self, lease: LeaseKey) -> RunAssignment:
        self._job(lease, "run")
        return self._direct.claim_run(lease)

    @validate_call
    def claim_playback(self, lease: LeaseKey) -> PlaybackAssignment:
        self._job(lease, "playback")
        return self._direct.claim_playback(lease)

    @validate_call
    def claim_probe(self, lease: LeaseKey) -> ProbeAssignment:
        self._job(lease, "probe")
        return self._direct.claim_probe(lease)

    @validate_call
    def renew(self, lease: LeaseKey) -> None:
        self._job(lease)
        self._direct.renew(lease)

    @validate_call
    def begin_attempt(
        self, lease: LeaseKey, snapshot: StoredSnapshot | None, damaged: dict[str, str]
    ) -> dict[str, int]:
        self._job(lease, "run")
        if damaged and (not snapshot or Snapshot.objects.filter(pk__in=damaged).exclude(run=lease.job_id)):
            raise ValueError("Only a run's own snapshots can be discarded, and only for an older one.")
        return self._direct.begin_attempt(lease, snapshot, damaged)

    @validate_call
    def write(self, lease: LeaseKey, sequence: int, batch: WriteBatch) -> str:
        """Also publishes the points and gives the requested action, so a run needs one request a second."""
        self._job(lease, "run")
        run_lease = RunLease(lease.job_id, lease.attempt)
        if starts := run_lease.write(sequence, batch):
            self._direct.publish(
                lease,
                [
                    LivePoints(name=name, start=start, points=batch.points[name])
                    for name, start in starts.items()
                ],
            )
        return run_lease.requested_action()

    @validate_call
    def finish_attempt(self, lease: LeaseKey, sequence: int, result: AttemptResult) -> None:
        self._job(lease, "run")
        self._direct.finish_attempt(lease, sequence, result)

    @validate_call
    def finish_short_job(self, lease: LeaseKey, result: ShortJobResult) -> None:
        if lease.kind == "run" or result.type not in (lease.kind, "failure", "interruption"):
            raise ValueError(f"A {lease.kind} cannot end with the result of a {result.type}.")
        self._job(lease)
        self._direct.finish_short_job(lease, result)

    @validate_call
    def download_piece(self, lease: LeaseKey, key: str, offset: NonNegativeInt) -> bytes:
        """A piece that is shorter than `PIECE_BYTES` is the last."""
        job = self._job(lease).first()
        if not job:
            raise LeaseLost
        if key not in assignments.readable_keys(job):
            raise FileNotFoundError(key)
        stop = min(offset + PIECE_BYTES, store().size(key))
        return b"".join(store().read(key, offset, stop)) if offset < stop else b""

    @validate_call
    def upload_piece(self, lease: LeaseKey, upload: Upload, offset: NonNegativeInt, piece: bytes) -> int:
        """Gives the offset of the next piece. An empty piece only asks for that."""
        self._job(lease)
        return uploads.StagedFile(upload_key(lease, upload.file_name), upload).write(offset, piece)

    @validate_call
    def finish_upload(self, lease: LeaseKey, upload: Upload, sha256: str) -> bool:
        """False if what has come does not have this hash, and must be sent again."""
        job, key = self._job(lease), upload_key(lease, upload.file_name)
        stored = uploads.StagedFile(key, upload).store(sha256)
        if not job.exists():
            # The attempt ended meanwhile, and its files may have been cleared already.
            delete_later(key)
        return stored

    @validate_call
    def report_slurm(self, **report: Any) -> SlurmDemand:
        return slurm.record_report(self._token, SlurmReport(**report))
