"""The HTTP connection to a server: finds its URL and token, and turns error replies into exceptions."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn
from urllib.parse import urlsplit

import httpx

from rldeck.errors import ClientError, Refused, RetryLater, Unreachable
from webapp.core.datafolder import DEFAULT_URL, DataFolder

LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Connection:
    def __init__(self, data: DataFolder, url: str | None = None, token: str | None = None) -> None:
        self.url = (url or os.environ.get("RLDECK_URL") or data.address()).rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ClientError(
                f"{'The URL' if url else 'RLDECK_URL'} must look like {DEFAULT_URL}, not {self.url!r}."
            )
        local = parts.hostname in LOOPBACK
        # The local server's token is never sent to another machine.
        token = (
            token
            or os.environ.get("RLDECK_TOKEN")
            or (data.token.read_text() if local and data.token.exists() else "")
        )
        if not token.strip():
            hint = (
                "Start the server with `rldeck up`, or set"
                if local
                else "Create one on your account page, and set"
            )
            raise ClientError(f"There is no token for {self.url}. {hint} RLDECK_TOKEN.")
        headers = {b"Authorization": f"Bearer {token.strip()}".encode()}
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            timeout=60,
            # No proxy can reach this machine's own server, but SSL_CERT_FILE still counts.
            trust_env=not local,
            verify=httpx.create_ssl_context(trust_env=parts.scheme == "https"),
        )

    def close(self) -> None:
        self._http.close()

    def post(self, path: str, body: Mapping[str, Any], idempotency_key: str = "") -> Any:
        return self.send("POST", path, body, idempotency_key)

    def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        idempotency_key: str = "",
        **options: Any,
    ) -> Any:
        if body is not None:
            # Dates and infinities are sent too, so that the server's error can name their field.
            options["content"] = json.dumps(body, default=_json_default)
        headers = {"Idempotency-Key": idempotency_key} | (
            {} if body is None else {"Content-Type": "application/json"}
        )
        with self.stream(method, path, headers=headers, **options) as reply:
            if reply.status_code == httpx.codes.NO_CONTENT:
                return None
            reply.read()
            return self.json(reply)

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """Yields a successful reply whose body is not yet read."""
        try:
            with self._http.stream(method, path, **options) as reply:
                if not (reply.is_success or reply.status_code == httpx.codes.NOT_MODIFIED):
                    reply.read()
                    self._raise_for_status(reply)
                yield reply
        except httpx.TransportError as error:
            raise Unreachable(f"Cannot reach {self.url} ({error}). Is `rldeck up` running?") from None

    def _raise_for_status(self, reply: httpx.Response) -> NoReturn:
        if reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise RetryLater(f"{self.url} is rate limiting this user. Waiting to retry.")
        if not reply.is_server_error:
            raise Refused(self.json(reply))
        if "problem+json" in reply.headers.get("Content-Type", "") and reply.json().get("pending"):
            raise RetryLater(reply.json()["pending"])
        raise Unreachable(f"{self.url} answered {reply.status_code} {reply.reason_phrase}.")

    def json(self, reply: httpx.Response) -> Any:
        if "json" not in reply.headers.get("Content-Type", ""):
            raise ClientError(
                f"{self.url} is not an rldeck server: it answered {reply.status_code} with no JSON."
            )
        return reply.json()


def _json_default(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
