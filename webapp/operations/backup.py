"""Copies a live install into a folder: the database as of one moment, and every file that it named then."""

import gzip
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from django.apps import apps
from django.db import connection, models, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models.functions import Now
from django.utils import timezone

from rlcore.core.files import file_sha256
from webapp.audit import audit_log
from webapp.cleanup.files import referenced_keys
from webapp.core import release, schema
from webapp.core.database import DATABASE_DOWN, allow_long_transactions
from webapp.core.models import DeletionHold
from webapp.core.storage import store
from webapp.operations import archive
from webapp.operations.archive import BackupError, BackupManifest

HELD_FOR = timedelta(minutes=10)
ROWS_AT_ONCE = 200


def back_up(folder: Path) -> BackupManifest:
    """Writes a backup, which appears only once it is whole.

    Only its owner can read it: it holds password hashes.
    """
    schema.check_database()
    allow_long_transactions()
    if folder.exists():
        raise BackupError(f"{folder} exists already. Give a new name, so that no backup replaces another.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    unfinished = Path(tempfile.mkdtemp(prefix=f".{folder.name}.partial-", dir=folder.parent))
    try:
        manifest = _fill(unfinished)
        os.sync()
        unfinished.rename(folder)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    audit_log.write(audit_log.OPERATOR, "back up", manifest)
    return manifest


def _fill(folder: Path) -> BackupManifest:
    (folder / archive.TABLES).mkdir()
    tables, migrations = archive.backed_up(apps.get_models(True)), MigrationLoader(None).graph.leaf_nodes()
    with _deletions_held():
        with _consistent_read():
            made, keys = timezone.now(), sorted(referenced_keys())
            rows = {model._meta.label: _dump(model, folder / archive.table_file(model)) for model in tables}
        missing = [key for key in keys if not _copy(key, folder)]
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest = BackupManifest(
        format_version=archive.FORMAT_VERSION,
        release=release.name(),
        made=made,
        migrations=migrations,
        rows=rows,
        sha256={path.relative_to(folder).as_posix(): file_sha256(path) for path in files},
        missing=missing,
    )
    (folder / archive.MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest


@contextmanager
def _deletions_held() -> Iterator[None]:
    DeletionHold.objects.filter(until__lt=Now()).delete()
    hold, done = (
        DeletionHold.objects.filter(pk=DeletionHold.objects.create(until=Now() + HELD_FOR).pk),
        threading.Event(),
    )

    def renew() -> None:
        while not done.wait(HELD_FOR.total_seconds() / 10):
            with closing(connection), suppress(*DATABASE_DOWN):
                hold.update(until=Now() + HELD_FOR)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        hold.delete()


@contextmanager
def _consistent_read() -> Iterator[None]:
    """A read transaction in which every query sees the same state, and for which no writer waits."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield
        return
    # Not `atomic`, which here begins by taking the one write lock.
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _dump(model: type[models.Model], path: Path) -> int:
    count = 0
    # Points are compressed already.
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
        for row in model._base_manager.order_by("pk").values().iterator(ROWS_AT_ONCE):
            file.write(json.dumps(row, default=archive.as_json) + "\n")
            count += 1
    return count


def _copy(key: str, folder: Path) -> bool:
    target = folder / archive.FILES / key
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with store().local_copy(key, folder) as source:
            # What had to be fetched is a copy already.
            (shutil.move if source.parent == folder else shutil.copyfile)(source, target)
    except FileNotFoundError:
        return False
    return True
