"""Answers the calls of HTTP workers, ahead of the other middleware.

They carry no cookie, so they need no session and no check of the Host header, which a tunnel changes.
No other route knows a worker token, so a new route is closed to it.
"""

import hashlib
import json
from collections.abc import Callable

from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from pydantic import ValidationError

from rlcore.core import disk
from webapp.core import release
from webapp.core.database import outage_as_unavailable
from webapp.core.errors import LeaseLost, Unavailable
from webapp.core.retry import first_line
from webapp.http.authentication import bearer
from webapp.http.problems import problem
from webapp.http.rate_limit import RateLimitMiddleware
from webapp.worker_backend.token_server import TokenServer
from webapp.worker_interface import http
from webapp.worker_interface.http import Status
from webapp.workers import tokens

CALLS = frozenset(name for name in vars(TokenServer) if not name.startswith("_"))


class WorkerCallsMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response, self._refuse_token = get_response, RateLimitMiddleware(_refuse_token)

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.method != "POST" or not request.path_info.startswith(http.PATH):
            return self._get_response(request)
        try:
            with outage_as_unavailable():
                reply = self._answer(request)
        except (LeaseLost, Unavailable, OSError, ValueError) as error:
            reply = _error_reply(error)
        reply[http.VERSION_HEADER] = http.PROTOCOL_VERSION
        return reply

    def _answer(self, request: HttpRequest) -> HttpResponseBase:
        if not (token := tokens.find(bearer(request) or "")):
            request.user = AnonymousUser()
            return self._refuse_token(request)
        name, theirs = request.path_info.removeprefix(http.PATH), request.headers.get(http.VERSION_HEADER)
        if theirs != http.PROTOCOL_VERSION or name not in CALLS:
            return problem(
                Status.OTHER_VERSION,
                f"This worker speaks protocol version {theirs}, and the server, rldeck {release.name()}, "
                f"speaks {http.PROTOCOL_VERSION}. Install the server's version of rldeck here.",
            )
        body = request.read()
        if hashlib.sha256(body).hexdigest() != request.headers.get(http.SHA256_HEADER):
            return problem(Status.UNAVAILABLE, "The request was damaged on the way.")
        in_header = request.headers.get(http.ARGUMENTS_HEADER)
        if not isinstance(arguments := json.loads(in_header or body), dict) or "self" in arguments:
            raise ValueError("The arguments must be an object with the call's parameters.")
        result = getattr(TokenServer(token), name)(**arguments | ({"piece": body} if in_header else {}))
        content = result if isinstance(result, bytes) else http.encode(result)
        headers = {http.SHA256_HEADER: hashlib.sha256(content).hexdigest()}
        return HttpResponse(content, "application/octet-stream", headers=headers)


def _refuse_token(request: HttpRequest) -> HttpResponseBase:
    return problem(
        Status.BAD_TOKEN,
        "That is no worker token, or it has been revoked. An admin makes one on the Workers page.",
    )


def _error_reply(error: Exception) -> HttpResponseBase:
    match error:
        case LeaseLost():
            return problem(Status.LEASE_LOST, "The attempt is over, or was not given to this token.")
        case Unavailable():
            return problem(Status.UNAVAILABLE, str(error))
        case FileNotFoundError():
            return problem(Status.FILE_MISSING, "The job has no such file.")
        case OSError():
            return problem(
                Status.DISK_FULL if disk.is_full(error) else Status.STORAGE_FAULT, first_line(error)
            )
        case ValidationError():
            first = error.errors()[0]
            return problem(Status.BAD_ARGUMENTS, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
    return problem(Status.BAD_ARGUMENTS, first_line(error))
