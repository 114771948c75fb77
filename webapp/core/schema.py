"""Whether the database was made for this release."""

from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from webapp.core import release


class VersionMismatch(CommandError):
    """The database belongs to another release. As a `CommandError`, it ends a command with no traceback."""


def check_database(may_be_older: bool = False) -> None:
    loader = MigrationLoader(connection)
    known, applied = set(loader.disk_migrations), set(loader.applied_migrations)
    if newer := sorted(migration for migration in applied - known if migration[0] in loader.migrated_apps):
        raise VersionMismatch(
            f"The database was made by a newer rldeck than this one, {release.name()}: it has the migration "
            f"{'.'.join(newer[-1])}. Install the server's version here."
        )
    if known - applied and not may_be_older:
        raise VersionMismatch(
            f"The database is not yet set up for this rldeck, {release.name()}. Upgrade the server first, "
            "or install its version here. On the server, `rldeck up` and `rldeck manage prepare` both "
            "migrate it."
        )
