"""Fetches the stored files that a job reads, and checks their hashes."""

from contextlib import ExitStack
from pathlib import Path

from rlcore.core.errors import RLCoreError
from rlcore.core.files import file_sha256
from webapp.code import archive
from webapp.worker_interface.payloads import StoredFile
from worker.job_client import JobClient


def code(job: JobClient, sha256: str | None, file: StoredFile | None, folder: Path) -> str | None:
    """Unpacks a fresh copy of a spec's code, which no other job has changed, and gives its folder."""
    if not sha256:
        return None
    if not file:
        raise RLCoreError(f"The code {sha256[:12]} is no longer stored. Send it again.")
    try:
        with job.server.download(job.lease, file.key, folder) as path:
            archive.unpack(path, sha256, folder / sha256)
    except FileNotFoundError:
        raise RLCoreError(f"The code's file {file.key} is missing. Send the same code again.") from None
    return str(folder / sha256)


def verified(job: JobClient, file: StoredFile, purpose: str, folder: Path, cleanup: ExitStack) -> str:
    """Gives the file's local path, which lasts until `cleanup` closes. `purpose` names it in errors."""
    try:
        path = cleanup.enter_context(job.server.download(job.lease, file.key, folder))
    except FileNotFoundError:
        raise RLCoreError(f"The file {file.key} of {purpose} is missing. Upload the same again.") from None
    if file_sha256(path) != file.sha256:
        raise RLCoreError(f"The file {file.key} of {purpose} is damaged. Upload the same again.")
    return str(path)
