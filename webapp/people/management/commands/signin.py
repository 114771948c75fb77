from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from webapp.accounts.credentials import issue_link
from webapp.accounts.models import User
from webapp.audit import audit_log


class Command(BaseCommand):
    help = "Prints a one-time sign-in link for a user, who is created if need be."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?", default="admin")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        user = User.objects.named(name) or User.objects.create_user(name)
        if not user.is_active:
            raise CommandError(f"{name} is deactivated. An admin reactivates them on the Lab page.")
        audit_log.write(audit_log.OPERATOR, "make sign in link", user)
        self.stdout.write(settings.DATA.address(settings.PUBLIC_URL) + issue_link(user))
