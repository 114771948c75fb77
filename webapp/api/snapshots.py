from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import File, Form, Query, Router, Status, UploadedFile

from rlcore.core.fields import validate
from rlcore.planning.forks import Fork
from rlcore.spec.experiment import Label
from webapp.api import openapi
from webapp.api.bodies import read_body, small_attachment
from webapp.api.downloads import stored_file
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import ExperimentOut, Page, Pagination, SnapshotChange, SnapshotOut, StorageOut
from webapp.exchange import onnx_export
from webapp.http.authentication import user_of
from webapp.runs import launch, retention, snapshots
from webapp.runs.models import Run, Snapshot

router = Router(tags=["snapshots"])

FORK_EXAMPLE = {"params": {"learning_rate": 1e-4}, "steps": 200_000}


@router.get("/runs/{run_id}/snapshots", response=Page[SnapshotOut])
def list_snapshots(request: HttpRequest, run_id: str, pagination: Query[Pagination]) -> Any:
    """The run's snapshots (checkpoints), oldest first."""
    return pagination.of(Run.objects.get(pk=run_id).snapshots.all())


@router.post("/snapshots", response={201: SnapshotOut})
def upload_snapshot(
    request: HttpRequest,
    file: File[UploadedFile],
    project: Form[Label | None] = None,
    code: Form[Label | None] = None,
    env: Form[Label | None] = None,
    spec: Form[str] = "",
) -> Any:
    """Uploads a snapshot from any install, into the project that it names or `project`. Fork it to resume.

    `code` is the hash of stored code, for a snapshot of own code that `rldeck train` wrote.
    A Stable-Baselines3 zip needs `env`. `spec` has what else makes that, as JSON or YAML: `frame_stack: 4`.
    """
    return Status(201, snapshots.upload(user_of(request), file, project, code, env, spec))


@router.get("/snapshots/{snapshot_id}", response=SnapshotOut)
def get_snapshot(request: HttpRequest, snapshot_id: str) -> Any:
    return Snapshot.objects.visible().get(pk=snapshot_id)


@router.patch(
    "/snapshots/{snapshot_id}",
    response=SnapshotOut,
    openapi_extra=openapi.body(SnapshotChange, {"pinned": True}),
)
def change_snapshot(request: HttpRequest, snapshot_id: str) -> Any:
    """Pins or unpins a snapshot. A pinned one stays, whatever `snapshots.keep` says."""
    retention.pin(snapshot_id, validate(SnapshotChange, read_body(request)).pinned)
    return get_snapshot(request, snapshot_id)


@router.delete("/snapshots/{snapshot_id}", response={204: None})
def delete_snapshot(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    once(request, key, lambda: retention.delete_snapshot(Snapshot.objects.visible().get(pk=snapshot_id)))
    return Status(204, None)


@router.post(
    "/snapshots/{snapshot_id}/fork",
    response={201: ExperimentOut},
    openapi_extra=openapi.body(Fork, FORK_EXAMPLE, required=False),
)
def fork_snapshot(request: HttpRequest, snapshot_id: str, key: IdempotencyKey = "") -> Any:
    """A new experiment of one run that resumes from the snapshot, with its parent's history."""
    experiment = launch.fork(
        user_of(request), Snapshot.objects.visible().get(pk=snapshot_id), read_body(request), key
    )
    return Status(201, ExperimentOut.of(experiment))


@router.get("/snapshots/{snapshot_id}/download", openapi_extra=openapi.replies_with("application/zip"))
def download_snapshot(request: HttpRequest, snapshot_id: str) -> HttpResponseBase:
    """The snapshot's file. Honours `Range` and `If-Range`. The ETag is the file's SHA-256."""
    snapshot = Snapshot.objects.visible().get(pk=snapshot_id)
    return stored_file(
        request, snapshot.key, snapshot.sha256, snapshots.file_name(snapshot, ".zip"), snapshot.size
    )


@router.get("/snapshots/{snapshot_id}/onnx", openapi_extra=openapi.replies_with("application/octet-stream"))
def download_policy(request: HttpRequest, snapshot_id: str) -> HttpResponseBase:
    """The policy as ONNX, from raw observations to actions. Making and checking it takes some seconds."""
    snapshot = Snapshot.objects.visible().get(pk=snapshot_id)
    content = onnx_export.as_onnx(snapshot)
    return small_attachment(content, "application/octet-stream", snapshots.file_name(snapshot, ".onnx"))


@router.get("/storage", response=StorageOut)
def get_storage(request: HttpRequest) -> Any:
    return snapshots.usage(user_of(request))
