import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from webapp.core import broker
from webapp.workers.models import Worker


class Command(BaseCommand):
    help = (
        "A health check: fails unless a worker on this machine, or a scheduler, has sent a recent heartbeat."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("service", choices=["worker", "scheduler"])

    def handle(self, *args: Any, service: str, **options: Any) -> None:
        here = Worker.objects.online().filter(host=socket.gethostname())
        if not (here.exists() if service == "worker" else broker.scheduler_is_alive()):
            raise CommandError(f"No {service} has sent a recent heartbeat.")
