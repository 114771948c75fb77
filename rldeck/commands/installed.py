"""For the commands that work on an install's own database and storage, and not through its API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from rldeck.errors import CommandError
from webapp.core import boot
from webapp.core.datafolder import DataFolder
from webapp.core.release import VersionMismatch
from webapp.core.retry import first_line


@contextmanager
def opened(data: DataFolder, must_exist: bool = True) -> Iterator[None]:
    elsewhere = {"RLDECK_DATABASE_URL", "RLDECK_DATABASE_URL_FILE"} & os.environ.keys()
    if must_exist and not (elsewhere or data.database.exists()):
        raise CommandError(
            f"{data.path} holds no install. Give --data as `rldeck up` had it, or RLDECK_DATABASE_URL."
        )
    try:
        boot.setup()
        yield
    except (ImproperlyConfigured, VersionMismatch) as error:
        raise CommandError(error) from None
    except DatabaseError as error:
        raise CommandError(f"The database says: {first_line(error)}") from None
