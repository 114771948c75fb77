import gc
import socket
from argparse import ArgumentParser
from types import FrameType
from typing import Any

import uvicorn
from django.core.management import BaseCommand, CommandError
from django.db import connection
from django.urls import get_resolver

from rlcore.algorithms import registry
from rlcore.core.errors import RLCoreError
from webapp.core import schema
from webapp.core.database import retry_database
from webapp.http.asgi import application
from webapp.streaming import stream


class Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Event streams never end by themselves, and uvicorn waits for every open reply.
        stream.closing.set()
        super().handle_exit(sig, frame)


class Command(BaseCommand):
    help = "Runs the web server."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--fd", type=int, help="A listening socket to use instead.")

    def handle(self, *args: Any, host: str, port: int, fd: int | None, **options: Any) -> None:
        retry_database(schema.check_database)
        connection.close()
        try:
            # Now, so that no user waits for torch to load.
            registry.algorithms()
            get_resolver().check()
        except RLCoreError as error:
            raise CommandError(error) from None
        config = uvicorn.Config(
            application(),
            host=host,
            port=port,
            lifespan="off",
            ws="none",
            # Room to refuse a long URL in words. Past this, the connection is just closed.
            h11_max_incomplete_event_size=2**20,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=5,
            timeout_keep_alive=30,
        )
        # Or each full collection would walk all of torch's objects, and stall a request for 0.2 s.
        gc.freeze()
        Server(config).run([socket.socket(fileno=fd)] if fd else None)
