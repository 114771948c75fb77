"""A user's own password, e-mail address, tokens and shared links."""

import math
import time

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from pydantic import BaseModel, Field

from rlcore.core.errors import Problem, SpecError, spec_error
from rlcore.core.fields import whole_number
from rlcore.spec.experiment import Label
from webapp.accounts import credentials, throttle
from webapp.accounts.models import Role, SignInLink, User
from webapp.audit import audit_log
from webapp.http.authentication import user_of
from webapp.pages.actions import perform, show_once
from webapp.pages.queries import parse_query
from webapp.pages.sign_in import SIGNED_IN_BY_LINK
from webapp.projects import access
from webapp.sharing import shares

RESET_WITHIN_SECONDS = 3600


class NewToken(BaseModel):
    name: Label = Field("unnamed", max_length=100)
    role: Role = Role.MEMBER
    project: Label | None = None
    days: int | None = Field(None, ge=1, le=3660)


class NotificationsForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ("email", "wants_notifications")


def _password_form(request: HttpRequest) -> "SetPasswordForm[User]":
    """A sign-in link is the way back for someone who has lost theirs."""
    user, by_link = user_of(request), time.time() - request.session.get(SIGNED_IN_BY_LINK, 0)
    asks_for_present = user.has_usable_password() and by_link > RESET_WITHIN_SECONDS
    form = (PasswordChangeForm if asks_for_present else SetPasswordForm)(user, request.POST or None)
    if asks_for_present:
        form.fields["old_password"].label = "Present password"
        del form.fields["old_password"].widget.attrs["autofocus"]
    return form


def _set_password(request: HttpRequest) -> str:
    form, user = _password_form(request), user_of(request)
    if "old_password" in form.fields and (wait := throttle.register_try(user.username)):
        raise spec_error("old_password", f"Too many tries have failed. Try again in {math.ceil(wait)} s.")
    if "old_password" not in form.errors:
        throttle.reset(user.username)
    _check(form)
    update_session_auth_hash(request, form.save())
    request.session.pop(SIGNED_IN_BY_LINK, None)
    SignInLink.objects.filter(user=user).delete()
    return "Your password is set. Your other sessions and sign-in links have ended."


def _check(form: forms.BaseForm) -> None:
    if not form.is_valid():
        raise SpecError(*(Problem(name, " ".join(map(str, errors))) for name, errors in form.errors.items()))


def account(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if request.method == "POST":
        audit_log.set_action("set password")
        perform(request, {"set": lambda: _set_password(request)}, "set")
        return redirect("account")
    context = {
        "form": _password_form(request),
        "tokens": user.tokens.select_related("project").order_by("pk"),
        "sends_mail": bool(settings.EMAIL_URL),
        "projects": access.projects(user),
        "shares": shares.alive().filter(owner=user),
    }
    return render(request, "account.html", context)


@require_POST
def act(request: HttpRequest, action: str) -> HttpResponse:
    user, typed = user_of(request), request.POST

    def make_token() -> None:
        new = parse_query(NewToken, typed)
        project = access.projects(user).get(pk=new.project) if new.project else None
        secret = credentials.issue_token(user, new.name, new.days, role=new.role, project=project)
        audit_log.add_subject(project, f"{new.name}, as {new.role.label}")
        show_once(request, f"The token {new.name}", secret)

    def revoke_token() -> str:
        token = user.tokens.get(pk=whole_number(typed.get("token"), "token"))
        audit_log.add_subject(token.project, token)
        token.delete()
        return f"Revoked the token {token}."

    def set_notifications() -> None:
        wanted = typed.get("wants_notifications") or typed.get("wants_notices")
        data = {"email": typed.get("email"), "wants_notifications": wanted}
        _check(form := NotificationsForm(data, instance=user))
        form.save()
        messages.success(request, "Saved.")

    actions = {
        "make-token": make_token,
        "revoke-token": revoke_token,
        "set-notifications": set_notifications,
        # The deprecated name, whose form says `wants_notices`.
        "set-notices": set_notifications,
        "revoke-link": lambda: shares.revoke(user.shares.all(), whole_number(typed.get("share"), "share")),
    }
    audit_log.set_action(action)
    perform(request, actions, action)
    return redirect("account")
