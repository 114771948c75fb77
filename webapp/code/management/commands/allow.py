from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.code import permissions


class Command(BaseCommand):
    help = "Lets a user run code on workers, where it can do all that the worker's user can."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--revoke", action="store_true", help="Take the permission away.")

    def handle(self, *args: Any, name: str, revoke: bool, **options: Any) -> None:
        if not (user := User.objects.named(name)):
            raise CommandError(f"There is no user named {name}. `rldeck manage signin {name}` creates one.")
        if revoke and user.is_superuser:
            raise CommandError(f"{name} is an admin, and an admin can always run code.")
        permissions.grant(user, not revoke)
        audit_log.write(audit_log.OPERATOR, "forbid code" if revoke else "allow code", user)
        self.stdout.write(f"{name} may {'no longer ' * revoke}run code.")
