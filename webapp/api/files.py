import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router

from webapp.api import openapi
from webapp.api.bodies import attachment
from webapp.api.downloads import stored_file
from webapp.api.schemas import FileOut, FilesOut, Pagination
from webapp.core.storage import store
from webapp.exchange.export import StreamBuffer
from webapp.runs import files
from webapp.runs.models import Run, RunFile

router = Router(tags=["files"])

BINARY = "application/octet-stream"


@router.get("/runs/{run_id}/files", response=FilesOut)
def list_files(request: HttpRequest, run_id: str, pagination: Query[Pagination]) -> Any:
    """What the script made or changed in its working folder, or sent with `rldeck.track`."""
    run = Run.objects.get(pk=run_id)
    return pagination.of(files.kept(run)) | {"left_out": list(files.left_out(run)[:1000])}


@router.get("/runs/{run_id}/files.zip", openapi_extra=openapi.replies_with("application/zip"))
def download_files(request: HttpRequest, run_id: str) -> HttpResponseBase:
    run = Run.objects.get(pk=run_id)
    return attachment(_zipped(list(files.kept(run))), "application/zip", f"run-{run.id}-files.zip")


def _zipped(kept: list[RunFile]) -> Iterator[bytes]:
    buffer = StreamBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in kept:
            with archive.open(
                zipfile.ZipInfo(file.path, file.stored.timetuple()[:6]), "w", force_zip64=True
            ) as member:
                for piece in store().read(file.key, 0, file.size) if file.size else ():
                    member.write(piece)
                    yield buffer.take()
    yield buffer.take()


@router.get("/runs/{run_id}/files/{path:path}", openapi_extra=openapi.replies_with("*/*"))
def download_file(request: HttpRequest, run_id: str, path: str) -> HttpResponseBase:
    """The file, always as a download. Honours `Range`. The ETag is its SHA-256."""
    file = files.kept(Run.objects.get(pk=run_id)).get(path=path)
    reply = stored_file(
        request, file.key, file.sha256, PurePosixPath(path).name, file.size, files.content_type(path)
    )
    # Should a browser show it all the same, it runs nothing and has no origin.
    reply["Content-Security-Policy"] = "sandbox; default-src 'none'"
    reply["Cache-Control"] = "private, no-cache"
    return reply


@router.put(
    "/runs/{run_id}/files/{path:path}",
    response=FileOut,
    openapi_extra={"requestBody": {"content": {BINARY: {"schema": {"type": "string", "format": "binary"}}}}},
)
def upload_file(request: HttpRequest, run_id: str, path: str) -> Any:
    """Adds the request's body to an external run as a file, in place of any of that path."""
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(request, copy)
        copy.flush()
        return files.add(run_id, path, Path(copy.name))
