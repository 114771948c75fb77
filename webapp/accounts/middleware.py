"""Closes every view to strangers, unless it is marked `login_not_required`."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponseBase

from webapp.accounts.credentials import token_user
from webapp.api.problems import problem
from webapp.publishing import tokens


class UserRequired(LoginRequiredMiddleware):
    def process_request(self, request: HttpRequest) -> None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            request.user = token_user(secret.strip()) or AnonymousUser()

    def process_view(self, request: HttpRequest, *view: Any) -> Any:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if (
            scheme.lower() == "bearer"
            and not request.user.is_authenticated
            and (token := tokens.find(secret.strip()))
        ):
            if not tokens.allows(token, request.resolver_match):
                return problem(
                    403, f"An actor's token can only fetch {token.publication} and upload its episodes."
                )
            request.user, request.META["rldeck.actor"] = token.user, token.name
        return super().process_view(request, *view)

    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> Any:
        if not request.path.startswith("/api/") or "text/html" in request.headers.get("Accept", ""):
            return super().handle_no_permission(request, view_func)
        reply: HttpResponseBase = problem(
            401, "Send a valid token as `Authorization: Bearer TOKEN`, or sign in."
        )
        reply["WWW-Authenticate"] = "Bearer"
        return reply
