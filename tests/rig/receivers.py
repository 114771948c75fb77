"""A webhook's receiver and a mail server, on loopback."""

import asyncio
import email
import email.policy
import threading
from email.message import EmailMessage, Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from aiosmtpd.smtp import SMTP


class Hooks(ThreadingHTTPServer):
    """Receives webhooks, and answers with the status that the path ends in, or for /hang, on closing."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.got: list[tuple[str, Message, bytes]] = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Hooks

    def do_POST(self) -> None:
        self.server.got.append(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        if self.path == "/hang":
            self.server.closing.wait()
        self.send_response(200 if self.path == "/hang" else int(self.path[-3:]))
        self.send_header("Location", "/200")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


class Mailbox:
    def __init__(self, **options: Any) -> None:
        """`options` are those of aiosmtpd's `SMTP`."""
        self.got: list[EmailMessage] = []
        self._loop = loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(
            loop.create_server(lambda: SMTP(self, hostname="localhost", loop=loop, **options), "127.0.0.1", 0)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.got.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
