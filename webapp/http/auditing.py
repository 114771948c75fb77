"""Writes every request that may change something to the audit log, so that no view can forget to."""

from collections.abc import Callable
from contextlib import suppress

from django.http import HttpRequest, HttpResponseBase

from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.database import DATABASE_DOWN

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


# These change nothing, or come every second and are kept with their sender's name anyway.
_NOT_AUDITED = (
    "append metric",
    "append metrics",
    "upload file",
    "check experiment",
    "check sweep",
    "check benchmark",
    "launch preview",
    "upload episodes",
)


# These write their own entries, as they begin or end with nobody signed in.
_AUDITED_BY_THEIR_VIEWS = ("sign in", "sign out", "invitation", "openid connect login")


class AuditMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.method in SAFE_METHODS:
            return self._get_response(request)
        with audit_log.collecting() as entry:
            response = self._get_response(request)
        entry.refused |= response.status_code in (403, 404, 409)
        # A mistyped form or a fault changed nothing, and says nothing of anyone.
        if (
            entry.action
            and entry.action not in (*_NOT_AUDITED, *_AUDITED_BY_THEIR_VIEWS)
            and (entry.refused or response.status_code < 400)
        ):
            # What was done stands, so its reply must go out.
            with suppress(*DATABASE_DOWN):
                if isinstance(request.user, User):
                    audit_log.save(request.user, entry)
        return response
