from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from webapp.accounts.credentials import issue_link
from webapp.accounts.models import User


class Command(BaseCommand):
    help = "Prints a one-time sign-in link for a user, who is created if need be."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?", default="admin")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        user = User.objects.filter(username=name).first() or User.objects.create_user(name)
        local = settings.DATA.url.read_text() if settings.DATA.url.exists() else "http://127.0.0.1:8000"
        self.stdout.write((settings.PUBLIC_URL or local) + issue_link(user))
