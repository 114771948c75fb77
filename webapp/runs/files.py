"""The files that a script has left or sent. They are stored under their run, and go with it."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from django.conf import settings
from django.db import transaction
from django.db.models import Count, QuerySet, Sum

from rlcore.core.errors import spec_error
from rlcore.core.files import file_sha256
from webapp.core.errors import Conflict
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.core.storage.deletion import delete_later
from webapp.runs import lifecycle
from webapp.runs.models import Run, RunFile
from webapp.worker_interface.payloads import MAX_PATH_BYTES, MAX_RUN_FILES, FileChange, is_file_path

# Only these are served under their own type. None of them can hold a script, as SVG and HTML can.
VIDEO_TYPES = {".mp4": "video/mp4", ".m4v": "video/mp4", ".webm": "video/webm", ".mov": "video/quicktime"}
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


def content_type(path: str) -> str:
    return (VIDEO_TYPES | IMAGE_TYPES).get(PurePosixPath(path).suffix.lower(), "application/octet-stream")


def kept(run: Run) -> QuerySet[RunFile]:
    return run.files.exclude(key="")


def left_out(run: Run) -> QuerySet[RunFile]:
    return run.files.exclude(left_out="")


def record(run: Run, changes: Sequence[FileChange], folder: str) -> None:
    """The caller holds the run's lock. The files are in `folder` already."""
    latest = {change.path: change for change in changes}
    earlier = run.files.filter(path__in=latest)
    for key in earlier.exclude(key="").values_list("key", flat=True):
        delete_later(key)
    earlier.delete()
    RunFile.objects.bulk_create(
        RunFile(
            run=run,
            key=folder + change.file_name if change.file_name else "",
            **change.model_dump(exclude={"file_name"}),
        )
        for change in latest.values()
        if change.file_name or change.left_out
    )


def add(run_id: str, path: str, source: Path) -> RunFile:
    """Adds or replaces a file of an external run."""
    if not is_file_path(path):
        raise spec_error(
            "path", f"Must be relative, with no .. or backslash, and of {MAX_PATH_BYTES:,} bytes at most."
        )
    if not Run.objects.get(pk=run_id).external:
        raise Conflict("The run trains here, so its files come only from its worker.")
    folder, name = f"runs/{run_id}/files/", new_id()
    change = FileChange(path=path, size=source.stat().st_size, sha256=file_sha256(source), file_name=name)
    try:
        store().put(folder + name, source)
        with transaction.atomic():
            run = lifecycle.locked(run_id)
            others = kept(run).exclude(path=path).aggregate(size=Sum("size", default=0), count=Count("pk"))
            if others["size"] + change.size > settings.MAX_FILES_BYTES or others["count"] >= MAX_RUN_FILES:
                reason = (
                    f"A run keeps up to {settings.MAX_FILES_BYTES / 2**30:.3g} GB in {MAX_RUN_FILES:,} files."
                )
                if run.files.count() < 2 * MAX_RUN_FILES and not run.files.filter(path=path).exists():
                    record(run, [FileChange(path=path, size=change.size, left_out=reason)], folder)
            else:
                record(run, [change], folder)
                return run.files.get(path=path)
        raise spec_error("file", f"{path} was not kept. {reason}")
    finally:
        # It stays if its row was stored.
        delete_later(folder + name)
