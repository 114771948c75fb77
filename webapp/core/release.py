"""Which rldeck this is, and whether the database was made for it."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader


class VersionMismatch(CommandError):
    """The database belongs to another release. As a `CommandError`, it ends a command with no traceback."""


@cache
def name() -> str:
    """The version and a digest of its migrations' names, as clones of one version may differ in those."""
    package = Path(__file__).parents[1]
    migrations = sorted(path.relative_to(package).as_posix() for path in package.glob("*/migrations/0*.py"))
    return f"{version('rldeck')}+{hashlib.sha256(' '.join(migrations).encode()).hexdigest()[:6]}"


def check_database(may_be_older: bool = False) -> None:
    loader = MigrationLoader(connection)
    known, applied = set(loader.disk_migrations), set(loader.applied_migrations)
    if newer := sorted(migration for migration in applied - known if migration[0] in loader.migrated_apps):
        raise VersionMismatch(
            f"The database was made by a newer rldeck than this one, {name()}: it has the migration "
            f"{'.'.join(newer[-1])}. Install the server's version here."
        )
    if known - applied and not may_be_older:
        raise VersionMismatch(
            f"The database is not yet set up for this rldeck, {name()}. Upgrade the server first, or install "
            "its version here. On the server, `rldeck up` and `rldeck manage prepare` both migrate it."
        )
