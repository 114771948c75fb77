"""A user's own password, e-mail address, tokens and shared links."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from pydantic import BaseModel, Field

from rlcore.core.errors import spec_error
from rlcore.core.fields import whole_number
from rlcore.spec.experiment import Label
from webapp.accounts import credentials
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.http.authentication import user_of
from webapp.pages.actions import perform, show_once
from webapp.pages.queries import parse_query
from webapp.projects import access
from webapp.sharing import shares


class NewToken(BaseModel):
    name: Label = Field("unnamed", max_length=100)
    role: Role = Role.MEMBER
    project: Label | None = None
    days: int | None = Field(None, ge=1, le=3660)


class NotificationsForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ("email", "wants_notifications")


def account(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    form = SetPasswordForm(user, request.POST or None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        audit_log.set_action("set password")
        messages.success(request, "Your password is set.")
        return redirect("account")
    context = {
        "form": form,
        "tokens": user.tokens.select_related("project").order_by("pk"),
        "sends_mail": bool(settings.EMAIL_URL),
        "projects": access.projects(user),
        "shares": shares.alive().filter(owner=user),
    }
    return render(request, "account.html", context, status=422 if form.errors else 200)


@require_POST
def act(request: HttpRequest, action: str) -> HttpResponse:
    user, typed = user_of(request), request.POST

    def make_token() -> None:
        new = parse_query(NewToken, typed)
        project = access.projects(user).get(pk=new.project) if new.project else None
        secret = credentials.issue_token(user, new.name, new.days, role=new.role, project=project)
        audit_log.add_subject(project, f"{new.name}, as {new.role.label}")
        show_once(request, f"The token {new.name}", secret)

    def revoke_token() -> None:
        token = user.tokens.get(pk=whole_number(typed.get("token"), "token"))
        audit_log.add_subject(token.project, token)
        token.delete()

    def set_notifications() -> None:
        wanted = typed.get("wants_notifications") or typed.get("wants_notices")
        data = {"email": typed.get("email"), "wants_notifications": wanted}
        if not (form := NotificationsForm(data, instance=user)).is_valid():
            raise spec_error("", "That is not an e-mail address.")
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
