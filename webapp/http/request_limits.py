"""Refuses a request before Django reads it. Django spools a whole body to disk before it checks anything."""

import io
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import HttpResponse

from webapp.core.database import DATABASE_DOWN
from webapp.http.authentication import UserRequiredMiddleware, authentication_error, bearer
from webapp.http.problems import CONTENT_TYPE, problem_body
from webapp.worker_interface.http import PATH as WORKER_PATH
from webapp.workers import tokens as worker_tokens

MAX_URL_BYTES = 64 * 1024
MAX_BODY_BYTES = 2**20
MAX_EPISODES_BYTES = 256 * 2**20
# The largest is a playback's result, which lists each episode.
MAX_WORKER_CALL_BYTES = 64 * 2**20
UPLOAD_PATHS = (
    "/snapshots",
    "/api/v1/snapshots",
    "/api/v1/imports",
    "/api/v1/imports/archive",
    "/datasets",
    "/api/v1/datasets",
)
RUN_UPLOADS = re.compile(r"/api/v1/runs/\w+/(import|import/snapshots|files/.+)")

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[dict[str, Any], Receive, Send], Awaitable[None]]


def with_request_limits(application: Callable[..., Awaitable[None]]) -> Application:
    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if b"%00" in scope["raw_path"] + scope["query_string"]:
            return await _refuse(send, 400, "A URL must not hold a NUL character.")
        if len(scope["raw_path"] + scope["query_string"]) > MAX_URL_BYTES:
            return await _refuse(send, 414, f"The URL is over the limit of {MAX_URL_BYTES // 1024} KiB.")
        limit = _limit(scope["path"].removeprefix(settings.PATH_PREFIX))
        too_large = f"The request is over the limit of {limit / 2**20:,.0f} MiB."
        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            return await _refuse(send, 413, too_large)
        if _may_be_large(scope, limit) and (
            refusal := await sync_to_async(_authentication_error, thread_sensitive=False)(scope)
        ):
            return await _refuse(send, 401, refusal)
        if settings.SECURE_SSL_REDIRECT:
            # A proxy ends TLS. Only one that says otherwise, by X-Forwarded-Proto, gets a redirect.
            scope = scope | {"scheme": "https"}
        received = 0

        async def counted() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
            await _refuse(send, 413, too_large)
            return {"type": "http.disconnect"}

        return await application(scope, counted, send)

    return limited


def _may_be_large(scope: dict[str, Any], limit: int) -> bool:
    headers = dict(scope["headers"])
    length = limit if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
    return bool(length > settings.DATA_UPLOAD_MAX_MEMORY_SIZE)


def _authentication_error(scope: dict[str, Any]) -> str:
    """Why a large upload is refused, or anyone could fill the disk.

    While the database is down, Django answers.
    """
    request = ASGIRequest(scope, io.BytesIO())
    with closing(connection), suppress(*DATABASE_DOWN):
        if request.path_info.startswith(WORKER_PATH) and worker_tokens.find(bearer(request) or ""):
            return ""
        for middleware in (SessionMiddleware, AuthenticationMiddleware, UserRequiredMiddleware):
            middleware(lambda _: HttpResponse()).process_request(request)
        out_of_bounds = "rldeck.actor" in request.META and not request.path_info.endswith("/episodes")
        if out_of_bounds or not request.user.is_authenticated:
            return authentication_error(request)
    return ""


def _limit(path: str) -> int:
    if path in UPLOAD_PATHS or RUN_UPLOADS.fullmatch(path):
        return int(settings.MAX_UPLOAD_BYTES)
    if path.startswith("/api/v1/policies/") and path.endswith("/episodes"):
        return MAX_EPISODES_BYTES
    if path.startswith(WORKER_PATH):
        return MAX_WORKER_CALL_BYTES
    if path == "/api/v1/code":
        # With room for a diff, and for what a zipped folder holds that is left out.
        return int(2 * settings.MAX_CODE_BYTES + settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
    return (
        int(settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
        if path.endswith(("/metrics", "/metrics/batch"))
        else MAX_BODY_BYTES
    )


async def _refuse(send: Send, status: int, detail: str) -> None:
    await send(
        {
            "type": "http.response.start",
            "status": status,
            "headers": [(b"content-type", CONTENT_TYPE.encode())],
        }
    )
    await send({"type": "http.response.body", "body": json.dumps(problem_body(status, detail)).encode()})
