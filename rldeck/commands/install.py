"""Sets Django up for the commands that use an install's database and storage directly, without its API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from rldeck.errors import CommandError
from webapp.core import boot
from webapp.core.datafolder import DataFolder
from webapp.core.retry import first_line
from webapp.core.schema import VersionMismatch


@contextmanager
def open_install(data: DataFolder, must_exist: bool = True) -> Iterator[None]:
    external_database = {"RLDECK_DATABASE_URL", "RLDECK_DATABASE_URL_FILE"} & os.environ.keys()
    if must_exist and not (external_database or data.database.exists()):
        raise CommandError(
            f"{data.path} holds no install. Give --data as `rldeck up` had it, or RLDECK_DATABASE_URL."
        )
    try:
        boot.setup()
        yield
    except (ImproperlyConfigured, VersionMismatch) as error:
        raise CommandError(error) from None
    except DatabaseError as error:
        raise CommandError(f"Database error: {first_line(error)}") from None
