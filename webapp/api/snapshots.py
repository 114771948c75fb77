import re
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import File, Query, Router, Status, UploadedFile

from rlcore.spec.derive import Fork
from rlcore.spec.fields import validate
from webapp.accounts.views import user_of
from webapp.api import openapi
from webapp.api.bodies import attachment, read_body
from webapp.api.experiments import IdempotencyKey
from webapp.api.problems import problem
from webapp.api.schemas import ExperimentOut, Page, SnapshotChange, SnapshotOut, StorageOut, Window
from webapp.runs import launch, retention, snapshots
from webapp.runs.models import Run, Snapshot
from webapp.storage import store

router = Router(tags=["snapshots"])

_ONE_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{1,18})?|bytes=-(\d{1,18})", re.ASCII)
FORK_EXAMPLE = {"params": {"learning_rate": 1e-4}, "steps": 200_000}


@router.get("/runs/{run_id}/snapshots", response=Page[SnapshotOut])
def list_snapshots(request: HttpRequest, run_id: str, window: Query[Window]) -> Any:
    """Oldest first."""
    return window.of(Run.objects.get(pk=run_id).snapshots.all())


@router.post("/snapshots", response={201: SnapshotOut})
def upload_snapshot(request: HttpRequest, file: File[UploadedFile]) -> Any:
    """Takes a snapshot from any install, or from `rldeck train`. Fork it to carry it on."""
    return Status(201, snapshots.upload(user_of(request), file))


@router.get("/snapshots/{snapshot_id}", response=SnapshotOut)
def get_snapshot(request: HttpRequest, snapshot_id: str) -> Any:
    return Snapshot.objects.get(pk=snapshot_id)


@router.patch(
    "/snapshots/{snapshot_id}",
    response=SnapshotOut,
    openapi_extra=openapi.body(SnapshotChange, {"pinned": True}),
)
def change_snapshot(request: HttpRequest, snapshot_id: str) -> Any:
    """A pinned snapshot stays, whatever `snapshots.keep` says."""
    retention.pin(snapshot_id, validate(SnapshotChange, read_body(request)).pinned)
    return get_snapshot(request, snapshot_id)


@router.delete("/snapshots/{snapshot_id}", response={204: None})
def delete_snapshot(request: HttpRequest, snapshot_id: str) -> Any:
    retention.delete_snapshot(Snapshot.objects.get(pk=snapshot_id))
    return Status(204, None)


@router.post(
    "/snapshots/{snapshot_id}/fork",
    response={201: ExperimentOut},
    openapi_extra=openapi.body(Fork, FORK_EXAMPLE, required=False),
)
def fork_snapshot(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    """A new experiment of one run that carries on from the snapshot, with its parent's history."""
    experiment = launch.fork(user_of(request), Snapshot.objects.get(pk=snapshot_id), read_body(request), key)
    return Status(201, ExperimentOut.of(experiment))


@router.get("/snapshots/{snapshot_id}/download", openapi_extra=openapi.replies_with("application/zip"))
def download_snapshot(request: HttpRequest, snapshot_id: str) -> HttpResponseBase:
    """Honours `Range` and `If-Range`. The ETag is the file's SHA-256."""
    snapshot = Snapshot.objects.get(pk=snapshot_id)
    try:
        if store().size(snapshot.key) != snapshot.size:
            return problem(409, f"The snapshot file {snapshot.key} is damaged: its size has changed.")
    except FileNotFoundError:
        return problem(409, f"The snapshot file {snapshot.key} is missing from storage.")
    etag = f'"{snapshot.sha256}"'
    unchanged = request.headers.get("If-Range", etag) == etag
    part = _byte_range(request.headers.get("Range", ""), snapshot.size) if unchanged else None
    start, stop = part or (0, snapshot.size)
    reply: HttpResponseBase
    if start >= stop:
        reply = problem(416, f"The file has {snapshot.size} bytes.")
        reply["Content-Range"] = f"bytes */{snapshot.size}"
        return reply
    reply = attachment(
        store().read(snapshot.key, start, stop), "application/zip", snapshots.file_name(snapshot)
    )
    reply["Content-Length"], reply["Accept-Ranges"], reply["ETag"] = stop - start, "bytes", etag
    if part:
        reply.status_code, reply["Content-Range"] = 206, f"bytes {start}-{stop - 1}/{snapshot.size}"
    return reply


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """None for anything but one range, which RFC 9110 lets a server ignore."""
    if not (match := _ONE_RANGE.fullmatch(header)):
        return None
    first, last, suffix = match.groups()
    return (max(size - int(suffix), 0), size) if suffix else (int(first), min(int(last or size) + 1, size))


@router.get("/storage", response=StorageOut)
def get_storage(request: HttpRequest) -> Any:
    return snapshots.usage()
