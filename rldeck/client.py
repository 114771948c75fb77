"""Talks to a server's REST API."""

import json
import os
from typing import IO, Any
from urllib.parse import urlsplit

import httpx

from rldeck.errors import CommandError
from webapp.datafolder import DataFolder

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Unreachable(CommandError):
    """The server did not answer, or could not. It may later."""


class Refused(CommandError):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem


class Client:
    def __init__(self, data: DataFolder) -> None:
        local_url = data.url.read_text().strip() if data.url.exists() else DEFAULT_URL
        self.url = (os.environ.get("RLDECK_URL") or local_url).rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise CommandError(f"RLDECK_URL must look like {DEFAULT_URL}, not {self.url!r}.")
        local = parts.hostname in LOOPBACK
        # The local server's token is never sent to another machine.
        token = os.environ.get("RLDECK_TOKEN") or (
            data.token.read_text() if local and data.token.exists() else ""
        )
        if not token.strip():
            mend = (
                "Start the server with `rldeck up`, or set"
                if local
                else "Make one on your account page, and set"
            )
            raise CommandError(f"There is no token for {self.url}. {mend} RLDECK_TOKEN.")
        headers = {b"Authorization": f"Bearer {token.strip()}".encode()}
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=not local
        )

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", path, params=query)

    def post(self, path: str, body: dict[str, Any], idempotency_key: str = "") -> Any:
        # Dates and infinities go as they are, for the server to refuse by their field's name.
        content = json.dumps(body, default=str)
        headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key}
        return self._send("POST", path, content=content, headers=headers)

    def upload(self, path: str, fields: dict[str, Any], files: list[tuple[str, IO[bytes]]]) -> Any:
        """With no time limit, since the server reads all the files before it answers."""
        named = [("files", file) for file in files]
        return self._send("POST", path, data=fields, files=named, timeout=httpx.Timeout(60, read=None))

    def _send(self, method: str, path: str, **options: Any) -> Any:
        try:
            reply = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise Unreachable(f"Cannot reach {self.url} ({error}). Is `rldeck up` running?") from None
        if reply.is_server_error:
            raise Unreachable(f"{self.url} answered {reply.status_code} {reply.reason_phrase}.")
        if "json" not in reply.headers.get("Content-Type", ""):
            raise CommandError(
                f"{self.url} is not an rldeck server: it answered {reply.status_code} with no JSON."
            )
        if not reply.is_success:
            raise Refused(reply.json())
        return reply.json()
