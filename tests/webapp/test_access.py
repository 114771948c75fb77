import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from webapp.accounts import credentials
from webapp.accounts.models import SignInLink, Token

OPEN = {"/sign-in", "/sign-in/1", "/healthz"}


def every_path(patterns, prefix="/"):
    for pattern in patterns:
        path = prefix + re.sub(r"<[^>]+>", "1", str(pattern.pattern))
        yield from every_path(pattern.url_patterns, path) if isinstance(pattern, URLResolver) else [path]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_every_route_but_sign_in_and_health_needs_a_user(db, headers):
    paths = set(every_path(get_resolver().url_patterns)) - OPEN
    assert {"/api/v1/docs", "/api/v1/openapi.json", "/api/v1/runs/1/stream", "/launch"} <= paths
    for path in paths:
        for method in ("GET", "POST", "PATCH", "DELETE"):
            reply = Client(headers=headers).generic(method, path)
            assert (
                reply.status_code == 401 if path.startswith("/api") else reply.url.startswith("/sign-in?")
            ), path


def test_a_link_signs_in_once_and_not_after_a_day(user):
    link, first, second = credentials.issue_link(user), Client(), Client()
    assert first.get(link, follow=True).wsgi_request.user == user
    assert "That link has been used" in second.get(link, follow=True).text
    link = credentials.issue_link(user)
    SignInLink.objects.update(expires=user.date_joined)
    assert not second.get(link, follow=True).wsgi_request.user.is_authenticated


def test_a_password_that_was_set_signs_in(user):
    browser = Client()
    browser.force_login(user)
    browser.post("/account", dict.fromkeys(("new_password1", "new_password2"), "a long phrase"))
    assert "do not match" in Client().post("/sign-in", {"username": user.username, "password": "wrong"}).text
    assert Client().post("/sign-in", {"username": user.username, "password": "a long phrase"}).url == "/"


def test_a_token_is_stored_hashed_and_works_until_it_is_revoked(user):
    browser = Client()
    browser.force_login(user)
    secret = browser.post("/account/tokens", {"name": "laptop"}).context["new_token"]
    script = Client(headers={"Authorization": f"bearer {secret}"})
    assert secret not in str(list(Token.objects.values()))
    assert script.get("/api/v1/runs").status_code == 200
    browser.post(f"/account/tokens/{Token.objects.get().pk}/revoke")
    assert script.get("/api/v1/runs").status_code == 401


def test_a_cookie_alone_changes_nothing(user, run):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(user)
    assert browser.get(f"/api/v1/runs/{run.id}").status_code == 200
    for prefix in ("", "/api/v1"):
        assert browser.post(f"{prefix}/runs/{run.id}/cancel").status_code == 403
