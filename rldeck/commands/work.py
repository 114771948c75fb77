"""`rldeck worker`."""

import os

from django.core.exceptions import ImproperlyConfigured

from rldeck.errors import CommandError
from webapp import boot
from webapp.datafolder import DataFolder


def run(data: DataFolder, name: str, slots: int | None) -> None:
    if not (
        {"RLDECK_DATABASE_URL", "RLDECK_DATABASE_URL_FILE"} & os.environ.keys() or data.database.exists()
    ):
        raise CommandError(
            f"{data.path} holds no install. Give --data as `rldeck up` had it, or RLDECK_DATABASE_URL."
        )
    try:
        boot.setup()
        from worker.app import run_worker

        run_worker(name, slots)
    except ImproperlyConfigured as error:
        raise CommandError(error) from None
