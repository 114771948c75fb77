"""django-allauth adapters for single sign-on through OpenID Connect.

An account is found by the provider's subject alone. A matching name or e-mail address never opens one.
"""

from typing import Any, NoReturn

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse

from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.people import invitations
from webapp.people.models import Invitation

INVITATION = "invitation"
"""The session's key for the digest of the invitation that its browser last opened."""


def _refuse(request: HttpRequest, reason: str) -> NoReturn:
    messages.error(request, reason)
    raise ImmediateHttpResponse(redirect("account" if request.user.is_authenticated else "sign-in"))


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def add_message(self, *args: Any, **options: Any) -> None:
        """Adds no message, since the next page shows who is signed in."""


class SocialAccountAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        if sociallogin.state.get("process") == "connect":
            if sociallogin.is_existing and sociallogin.user != request.user:
                _refuse(request, f"That account at {settings.OIDC_NAME} already opens another account here.")
            if request.user.is_authenticated:
                audit_log.write(request.user, "connect single sign-on", sociallogin.account.uid)
        elif sociallogin.is_existing and not sociallogin.user.is_active:
            _refuse(request, "An admin has deactivated this account.")
        elif not (sociallogin.is_existing or settings.OIDC_OPEN or _invitation(request)):
            _refuse(
                request,
                "You have no account here yet. Ask an admin for an invitation. "
                f"If you have one, sign in another way and connect {settings.OIDC_NAME} on its page.",
            )

    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        invitation = _invitation(request)
        try:
            if not (invitation or settings.OIDC_OPEN):
                raise Conflict(invitations.SPENT)
            with transaction.atomic():
                sociallogin.user.is_guest = not settings.OIDC_OPEN
                user: User = super().save_user(request, sociallogin, form)
                if invitation:
                    invitations.accept(invitation, user)
        except Conflict as error:
            _refuse(request, str(error))
        return user

    def on_authentication_error(self, request: HttpRequest, provider: Any, **cause: Any) -> None:
        _refuse(request, f"Signing in through {settings.OIDC_NAME} was cancelled, or failed. Try again.")

    def get_connect_redirect_url(self, request: HttpRequest, socialaccount: Any) -> str:
        return reverse("account")


def _invitation(request: HttpRequest) -> Invitation | None:
    return invitations.find(request.session.get(INVITATION, ""))
