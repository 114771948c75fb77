"""Fills an empty database and a store from a backup, whichever kinds of both it was made from."""

import gzip
import json
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor

from rlcore.core.files import file_sha256
from webapp.audit import audit_log
from webapp.core import release
from webapp.core.database import allow_long_transactions
from webapp.core.storage import store
from webapp.operations import archive
from webapp.operations.archive import BackupError, BackupManifest

ROWS_AT_ONCE = 200


def restore_from(folder: Path) -> BackupManifest:
    """Restores a backup.

    If that fails, the database is still empty, and the same command can be given again.
    """
    if connection.introspection.table_names():
        raise BackupError(
            "The database is not empty, and a restore overwrites nothing. Give a new --data, or the "
            "RLDECK_DATABASE_URL of a database that rldeck has never started on."
        )
    manifest = _checked(folder)
    for name in manifest.sha256:
        if name.startswith(f"{archive.FILES}/"):
            _put(name.removeprefix(f"{archive.FILES}/"), folder / name)
    allow_long_transactions()
    # SQLite changes tables only while it checks no foreign keys, which a transaction cannot switch.
    with connection.constraint_checks_disabled(), transaction.atomic():
        _load(folder, manifest)
    # It brings a backup of an older release up to this one.
    call_command("prepare")
    audit_log.write(audit_log.OPERATOR, "restore", manifest)
    return manifest


def _checked(folder: Path) -> BackupManifest:
    try:
        manifest = BackupManifest.model_validate_json((folder / archive.MANIFEST).read_text("utf-8-sig"))
    except (OSError, ValueError):
        raise BackupError(f"{folder} is not a backup: it has no readable {archive.MANIFEST}.") from None
    known = MigrationExecutor(connection).loader.graph.nodes
    if manifest.format_version > archive.FORMAT_VERSION or any(
        migration not in known for migration in manifest.migrations
    ):
        raise BackupError(
            f"It was made by rldeck {manifest.release}, which is newer than this one, {release.name()}."
        )
    for name, sha256 in manifest.sha256.items():
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise BackupError(f"The backup lacks {name}, so nothing was restored.")
        if file_sha256(folder / name) != sha256:
            raise BackupError(f"The backup's {name} is damaged, so nothing was restored.")
    return manifest


def _put(key: str, source: Path) -> None:
    # A folder would take the file by a hard link, and damage to one would then be damage to both.
    with tempfile.TemporaryDirectory(dir=settings.DATA.path) as scratch:
        store().put(key, Path(shutil.copy(source, scratch)))


def _load(folder: Path, manifest: BackupManifest) -> None:
    """Loads the rows into the tables as they were in the backup's release."""
    state = MigrationExecutor(connection).migrate(manifest.migrations)
    if connection.vendor == "postgresql":
        # Adding a foreign key has it checked at once for the rest of the transaction, and forks form a cycle.
        with connection.cursor() as cursor:
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")
    tables = archive.backed_up(state.apps.get_models(True))
    for model in tables:
        if (name := archive.table_file(model)) not in manifest.sha256:
            raise BackupError(f"The backup lacks {name}, so nothing was restored.")
        rows = _rows(model, folder / name)
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            model._base_manager.bulk_create(batch)
    connection.check_constraints()
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), tables):
            cursor.execute(statement)


def _rows(model: type[models.Model], path: Path) -> Iterator[Any]:
    fields: dict[str, Any] = {field.attname: field for field in model._meta.concrete_fields}
    for field in fields.values():
        # These classes are the migrations' own, and last only for this restore.
        field.auto_now_add = field.auto_now = False
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for line in file:
            yield model(**{name: fields[name].to_python(value) for name, value in json.loads(line).items()})
