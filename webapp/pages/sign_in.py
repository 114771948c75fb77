"""The ways in: a password, a one-time link, single sign-on and an invitation."""

import logging
import math
import time
from typing import Any

from allauth.socialaccount.providers.openid_connect import views as openid
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, user_logged_in
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, UserCreationForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from webapp.accounts import credentials, throttle
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.core.retry import first_line
from webapp.http.error_pages import failure
from webapp.people import invitations, sso

log = logging.getLogger(__name__)

SIGNED_IN_BY_LINK = "signed_in_by_link"
"""The session's key for the time at which it was."""


@receiver(user_logged_in)
def _note_sign_in(user: User, request: HttpRequest, **_: Any) -> None:
    audit_log.write(user, "sign in", f"from {request.META.get('REMOTE_ADDR', 'the server')}")


class PasswordForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {
        "invalid_login": "That name and password do not match."
    }

    def clean(self) -> dict[str, Any]:
        if not (name := self.cleaned_data.get("username")) or not self.cleaned_data.get("password"):
            raise self.get_invalid_login_error()
        if wait := throttle.register_try(name):
            raise ValidationError(
                f"Too many tries with this name have failed. Try again in {math.ceil(wait)} s."
            )
        try:
            cleaned = super().clean()
        except ValidationError:
            # Only real names, since people type passwords into that field too.
            if self.request and User.objects.filter(username__iexact=name).exists():
                audit_log.write(name, "sign in", f"from {self.request.META.get('REMOTE_ADDR')}", refused=True)
            raise
        throttle.reset(name)
        return cleaned


by_password = LoginView.as_view(template_name="sign_in.html", form_class=PasswordForm)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    link = credentials.find_link(secret)
    if link and request.method != "POST" and (link.needs_click or request.method == "HEAD"):
        return render(request, "sign_in_link.html", {"link": link})
    if link and credentials.redeem_link(link):
        login(request, link.user)
        request.session[SIGNED_IN_BY_LINK] = time.time()
    elif not request.user.is_authenticated:
        messages.error(request, "That link has been used, or is over a day old.")
        return redirect("sign-in")
    return redirect("account" if link and link.needs_click else "workspace")


@login_not_required
@require_POST
def to_provider(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _through_provider(openid.login, request, provider_id)


@login_not_required
@require_GET
def from_provider(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _through_provider(openid.callback, request, provider_id)


def _through_provider(view: Any, request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        reply: HttpResponse = view(request, provider_id)
    except OSError as error:
        log.warning("Cannot read the settings at RLDECK_OIDC_URL: %s", first_line(error))
        messages.error(request, f"{settings.OIDC_NAME} cannot be reached. The server's log says why.")
        return redirect("sign-in")
    return reply


class JoinForm(UserCreationForm):  # type: ignore[type-arg]
    email = forms.EmailField(required=False, max_length=254, label="E-mail for notifications, if you like")

    class Meta:
        model = User
        fields = ("username", "email")
        labels = {"username": "Name"}


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def by_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """An invitation's page. Opening it uses nothing up, as chat programs open links to preview them."""
    if not (invitation := invitations.find(credentials.digest_of(secret))):
        # Single sign-on comes back here, and has used the invitation if it made an account.
        if request.session.pop(sso.INVITATION, None) and request.user.is_authenticated:
            return redirect("workspace")
        return failure(request, 404, "No such invitation", invitations.SPENT)
    known = request.user if isinstance(request.user, User) else None
    form = JoinForm(request.POST if request.method == "POST" else None)
    if request.method == "POST" and (known or form.is_valid()):
        try:
            invitations.accept(invitation, user := known or form.save(commit=False))
        except Conflict as error:
            return failure(request, 404, "No such invitation", str(error))
        except IntegrityError:
            form.add_error("username", "Someone has just taken that name.")
        else:
            login(request, user)
            return redirect("workspace")
    if settings.OIDC_URL:
        request.session[sso.INVITATION] = invitation.digest
    context = {"invitation": invitation, "form": form}
    return render(request, "invitation.html", context, status=422 if form.errors and not known else 200)
