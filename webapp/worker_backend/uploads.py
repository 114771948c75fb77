"""Gathers the pieces of a worker's file in the data folder, and stores the file once it is whole."""

import hashlib
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from rlcore.core.files import file_sha256
from webapp.core.storage import store
from webapp.worker_interface.payloads import Upload

ABANDONED_AFTER_SECONDS, CLEANUP_SECONDS = 3600, 600


class StagedFile:
    """Every method is safe to repeat, even while an earlier request is still being served."""

    def __init__(self, key: str, upload: Upload) -> None:
        if upload.size > settings.MAX_RUN_BYTES:
            raise OSError(f"{upload.file_name} is over the limit of {settings.MAX_RUN_BYTES / 2**30:g} GB.")
        self._key, self._size = key, upload.size
        settings.DATA.uploads.mkdir(exist_ok=True)
        self._path = settings.DATA.uploads / hashlib.sha256(f"{key} {upload.version}".encode()).hexdigest()
        # It stays in the file's place, so that a lost reply does not start the upload again.
        self._stored = self._path.with_suffix(".stored")
        self._lock = FileLock(self._path.with_suffix(".lock"))

    def write(self, offset: int, piece: bytes) -> int:
        """Adds the piece if it is the next one, and gives the number of bytes that have come."""
        _delete_abandoned(settings.DATA.uploads, int(time.time() // CLEANUP_SECONDS))
        with self._lock:
            if self._stored.exists():
                return self._size
            with self._path.open("ab") as file:
                if file.tell() == offset:
                    file.write(piece[: self._size - offset])
                return file.tell()

    def store(self, sha256: str) -> bool:
        with self._lock:
            if self._path.exists() and file_sha256(self._path) == sha256:
                store().put(self._key, self._path)
                self._stored.touch()
            self._path.unlink(missing_ok=True)
            return self._stored.exists()


@lru_cache(maxsize=1)
def _delete_abandoned(folder: Path, period: int) -> None:
    """The cache lets it run once in each period, or every upload would pay for all those of the last hour."""
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS:
                entry.unlink()
