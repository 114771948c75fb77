import secrets
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from webapp.core.datafolder import write_private


class Command(BaseCommand):
    help = "Writes a cluster's passwords and URLs into a folder, a file each. Passwords that exist are kept."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)
        parser.add_argument("--postgres", default="postgres:5432", help="Its host and port.")
        parser.add_argument("--redis", default="redis:6379", help="Its host and port.")

    def handle(self, *args: Any, folder: Path, postgres: str, redis: str, **options: Any) -> None:
        files = {
            name: (folder / name).read_text() if (folder / name).exists() else secrets.token_hex(32)
            for name in ("secret-key", "postgres-password", "redis-password")
        }
        files["database-url"] = f"postgres://rldeck:{files['postgres-password']}@{postgres}/rldeck"
        files["redis-url"] = f"redis://:{files['redis-password']}@{redis}/0"
        files["redis.conf"] = f'requirepass {files["redis-password"]}\nsave ""\n'
        for name, text in files.items():
            write_private(folder / name, text)
            # PostgreSQL and Redis run as users of their own. The folder is what keeps others out.
            (folder / name).chmod(0o644)
