"""Brings snapshot files into the database: from a trainer, or from a user's upload."""

import math
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db.models import Count, Sum

from rlcore.errors import SnapshotError, SpecError
from rlcore.snapshots.reader import SnapshotFile, file_sha256
from rlcore.spec.resolve import resolve
from webapp.accounts.models import User
from webapp.ids import file_stem, new_id
from webapp.runs.models import Snapshot
from webapp.storage import store


def describe(path: Path, key: str, eval_return: float | None = None, **fields: Any) -> Snapshot:
    """An unsaved row for the file at `path`."""
    manifest = SnapshotFile(path).manifest
    return Snapshot(
        key=key,
        step=manifest.step,
        size=path.stat().st_size,
        sha256=file_sha256(path),
        weights_sha256=manifest.weights_sha256,
        format_version=manifest.format_version,
        plan=manifest.plan.model_dump(mode="json"),
        runtime=manifest.runtime,
        eval_return=eval_return if eval_return is not None and math.isfinite(eval_return) else None,
        **fields,
    )


def upload(user: User, sent: "UploadedFile[Any]") -> Snapshot:
    """Refuses a file that is damaged, or that this install could not carry on."""
    assert isinstance(sent, TemporaryUploadedFile)
    path, name = Path(sent.temporary_file_path()), str(sent.name)
    file = SnapshotFile(path, name)
    file.verify()
    try:
        resolve(file.manifest.plan.spec.model_dump(), use_preset=False)
    except SpecError as error:
        raise SnapshotError(f"{name} cannot be carried on here. {error}") from None
    snapshot = describe(path, f"uploads/{new_id()}.zip", uploader=user)
    # A file that is known here keeps its run's history, and the upload mends any damage to the stored copy.
    snapshot = Snapshot.objects.visible().filter(sha256=snapshot.sha256).first() or snapshot
    store().put(snapshot.key, path)
    if snapshot._state.adding:
        snapshot.save()
    return snapshot


def usage() -> dict[str, Any]:
    totals = Snapshot.objects.aggregate(snapshots=Count("pk"), used_bytes=Sum("size", default=0))
    return totals | {"free_bytes": store().free_bytes()}


def file_name(snapshot: Snapshot, suffix: str) -> str:
    spec = snapshot.plan["spec"]
    name = file_stem(snapshot.run.experiment.name if snapshot.run else spec["name"], "snapshot")
    return f"{name}-seed-{spec['seeds'][0]}-step-{snapshot.step}{suffix}"
