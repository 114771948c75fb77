"""A file that keeps some disk space for SQLite, which cannot even delete a row on a full disk."""

import os
import shutil

from django.conf import settings
from django.db import connection

RESERVE_BYTES = 16 * 2**20
# Enough for one deletion. Whatever filled the disk may take the rest of what is released.
PORTION_BYTES = 2 * 2**20


def maintain() -> None:
    """Makes the reserve. On a full disk it spends half, so that runs can stop and say why."""
    release_if_needed(keep=RESERVE_BYTES // 2)
    path = settings.DATA.reserve
    is_whole = path.exists() and path.stat().st_size == RESERVE_BYTES
    if connection.vendor == "sqlite" and not is_whole and _free_bytes() > 4 * RESERVE_BYTES:
        # Random, as a file system may compress.
        path.write_bytes(os.urandom(RESERVE_BYTES))


def release_if_needed(keep: int = 0) -> None:
    path = settings.DATA.reserve
    if is_disk_full() and path.exists() and (size := path.stat().st_size - PORTION_BYTES) >= keep:
        os.truncate(path, size)


def is_disk_full() -> bool:
    return _free_bytes() < PORTION_BYTES


def _free_bytes() -> int:
    return shutil.disk_usage(settings.DATA.path).free
