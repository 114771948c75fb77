from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command

from webapp.accounts.credentials import first_admin
from webapp.core import disk_reserve, schema
from webapp.core.database import allow_long_transactions


class Command(BaseCommand):
    help = "Migrates the database, and creates the first admin and the token file. Safe to repeat."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        disk_reserve.release_if_needed()
        schema.check_database(may_be_older=True)
        allow_long_transactions()
        call_command("migrate", verbosity=0, interactive=False)
        first_admin(settings.DATA)
