"""Signing in, and a user's own password and tokens."""

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from webapp.accounts import credentials
from webapp.accounts.models import User


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


@login_not_required
@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := credentials.redeem_link(secret):
        login(request, user)
    elif not request.user.is_authenticated:
        messages.error(request, "That link has been used, or is over a day old.")
        return redirect("sign-in")
    return redirect("runs")


def account(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    form = SetPasswordForm(user, request.POST or None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is set.")
        return redirect("account")
    return render(request, "account.html", {"form": form})


@require_POST
def create_token(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    name = request.POST.get("name", "").replace("\0", "").strip()[:100] or "unnamed"
    context = {"form": SetPasswordForm(user), "new_token": credentials.issue_token(user, name)}
    return render(request, "account.html", context)


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    user_of(request).tokens.filter(pk=token_id).delete()
    return redirect("account")
