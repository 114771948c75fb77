"""Makes calls to a server with a worker token. It is light, since `rldeck slurm` uses it on a login node."""

import errno
import hashlib
import os
import ssl
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

import httpx
from pydantic import BaseModel, TypeAdapter

from rlcore.core.errors import RLCoreError
from webapp.core.errors import LeaseLost, Unavailable
from webapp.worker_interface import http
from webapp.worker_interface.http import Status

TIMEOUT_SECONDS = 60
LOOPBACK = ("127.0.0.1", "localhost", "::1")
Reply = TypeVar("Reply")
Arguments = BaseModel | Mapping[str, Any]

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class WorkerRefused(RLCoreError):
    """The URL, the token or the version is wrong, so trying again is of no use."""


def token_from_environment() -> str:
    file = os.environ.get("RLDECK_TOKEN_FILE")
    token = (Path(file).read_text() if file else os.environ.get("RLDECK_TOKEN", "")).strip()
    if not (token.isascii() and token.isprintable() and token):
        raise WorkerRefused(
            "Set RLDECK_TOKEN to a worker token, or RLDECK_TOKEN_FILE to a file that holds one. "
            "An admin makes it on the Workers page."
        )
    return token


class HttpConnection:
    """Any thread may use it. It honours the proxy variables, and SSL_CERT_FILE for a custom CA."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self._has_answered = url.rstrip("/"), False
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise WorkerRefused(f"The URL must look like https://rl.example.org, not {url!r}.") from None
        try:
            verify = httpx.create_ssl_context()
        except OSError as error:
            raise WorkerRefused(f"SSL_CERT_FILE names no file of certificates: {error}") from None
        self._http = httpx.Client(
            base_url=self.url + http.PATH,
            headers={"Authorization": f"Bearer {token}", http.VERSION_HEADER: http.PROTOCOL_VERSION},
            verify=verify,
            # A cluster's proxy cannot reach the near end of a tunnel.
            trust_env=parts.hostname not in LOOPBACK,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
        )

    def close(self) -> None:
        self._http.close()

    def call(
        self, name: str, arguments: Arguments, reply_type: type[Reply], timeout: float = TIMEOUT_SECONDS
    ) -> Reply:
        reply: Reply = _adapter(reply_type).validate_json(self.send(name, arguments, timeout=timeout))
        return reply

    def send(
        self, name: str, arguments: Arguments, piece: bytes | None = None, timeout: float = TIMEOUT_SECONDS
    ) -> bytes:
        """Gives the reply's body. `timeout` bounds each silence, not the whole call."""
        encoded = http.encode(arguments)
        body, headers = (encoded, {}) if piece is None else (piece, {http.ARGUMENTS_HEADER: encoded.decode()})
        headers[http.SHA256_HEADER] = hashlib.sha256(body).hexdigest()
        try:
            reply = self._http.post(name, content=body, headers=headers, timeout=timeout)
        except httpx.RequestError as error:
            if not self._has_answered and _is_caused_by(error, ssl.SSLCertVerificationError):
                raise WorkerRefused(
                    f"The certificate of {self.url} is not trusted here: {error}. "
                    "If your own CA signed it, set SSL_CERT_FILE to the CA's certificate."
                ) from None
            raise Unavailable(self.url, str(error) or type(error).__name__) from None
        # httpx ties a reply and its stream in a cycle, which would keep each piece until the next collection.
        reply.stream = httpx.ByteStream(b"")
        if http.VERSION_HEADER not in reply.headers:
            self._raise_for_other_server(reply)
        self._has_answered = True
        if not reply.is_success:
            self._raise_for_status(reply)
        if hashlib.sha256(reply.content).hexdigest() != reply.headers.get(http.SHA256_HEADER):
            raise Unavailable(self.url, "The reply was damaged on the way.")
        return reply.content

    def _raise_for_other_server(self, reply: httpx.Response) -> NoReturn:
        """Once rldeck has answered, such a reply is a proxy's, while the server behind it restarts."""
        answer = f"It answered {reply.status_code} {reply.reason_phrase}."
        if reply.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            raise OSError(f"A proxy in front of {self.url} must allow requests of 64 MiB. {answer}")
        if self._has_answered or reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise Unavailable(self.url, answer)
        raise WorkerRefused(f"{self.url} is no rldeck server, or one too old for HTTP workers. {answer}")

    def _raise_for_status(self, reply: httpx.Response) -> NoReturn:
        try:
            detail = reply.json()["detail"]
        except ValueError:
            detail = f"It answered {reply.status_code} {reply.reason_phrase}."
        match reply.status_code:
            case Status.BAD_TOKEN | Status.OTHER_VERSION:
                raise WorkerRefused(f"{self.url} refused this worker. {detail}")
            case Status.LEASE_LOST:
                raise LeaseLost
            case Status.FILE_MISSING:
                raise FileNotFoundError(detail)
            case Status.DISK_FULL:
                raise OSError(errno.ENOSPC, "No space is left on the server")
            case Status.STORAGE_FAULT:
                raise OSError(f"On the server: {detail}")
            case Status.BAD_ARGUMENTS:
                raise RLCoreError(f"The server refused what the worker sent. {detail}")
        raise Unavailable(self.url, detail)


def _is_caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    return error is not None and (isinstance(error, kind) or _is_caused_by(error.__context__, kind))
