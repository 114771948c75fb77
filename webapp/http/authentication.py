"""Authenticates bearer tokens, and closes every view to anonymous users unless it is `login_not_required`."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest

from webapp.accounts import credentials
from webapp.accounts.models import User
from webapp.http.problems import problem
from webapp.publishing import tokens
from webapp.workers import tokens as worker_tokens

# Or a token could make itself a wider one.
_BROWSER_ONLY = ("/account", "/lab", "/projects", "/invitation", "/sso")
_FOR_PROGRAMS = ("/api/", "/metrics")


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def bearer(request: HttpRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def authentication_error(request: HttpRequest) -> str:
    if (token := credentials.find_token(bearer(request) or "")) and token.expired:
        return f"The token {token} expired on {token.expires:%Y-%m-%d}. Make another on your account page."
    if (bearer(request) or "").startswith(f"{worker_tokens.PREFIX}_"):
        return "A worker token is only for `rldeck worker --url` and `rldeck slurm`. Send an API token."
    return "Send a valid token as `Authorization: Bearer TOKEN`, or sign in."


def _needs_a_browser(request: HttpRequest) -> bool:
    changes = request.method not in ("GET", "HEAD") and not request.path_info.startswith(_FOR_PROGRAMS)
    return changes or request.path_info.startswith(_BROWSER_ONLY)


class UserRequiredMiddleware(LoginRequiredMiddleware):
    def process_request(self, request: HttpRequest) -> None:
        if (secret := bearer(request)) is None:
            return
        request.user = AnonymousUser()
        if user := credentials.user_of_token(secret):
            request.user = user
        elif actor := tokens.find(secret):
            request.user, request.META["rldeck.actor"] = actor.user, actor

    def process_view(self, request: HttpRequest, *view: Any) -> Any:
        if (actor := request.META.get("rldeck.actor")) and not tokens.allows(actor, request.resolver_match):
            return problem(
                403, f"An actor's token can only fetch {actor.publication} and upload its episodes."
            )
        if bearer(request) and request.user.is_authenticated and _needs_a_browser(request):
            return problem(403, "A token is for the API. Sign in with a browser to do this.")
        return super().process_view(request, *view)

    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> Any:
        if not request.path_info.startswith(_FOR_PROGRAMS) or "text/html" in request.headers.get(
            "Accept", ""
        ):
            return super().handle_no_permission(request, view_func)
        reply = problem(401, authentication_error(request))
        reply["WWW-Authenticate"] = "Bearer"
        return reply
