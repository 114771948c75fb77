"""Passwords, links and tokens."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client
from django.utils import timezone

from tests.training import tiny_spec
from tests.webapp.browsers import messages_after, post, with_token
from webapp.accounts import credentials, throttle
from webapp.accounts.models import Role, SignInFailures, SignInLink, Token
from webapp.audit.models import AuditEntry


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


@pytest.mark.parametrize("name", ["researcher", "nobody"])
def test_failed_sign_ins_wait_longer_and_longer(user, name):
    def attempt(password):
        return Client().post("/sign-in", {"username": name, "password": password})

    user.set_password("a long phrase")
    user.save()
    assert all("do not match" in attempt("wrong").text for _ in range(5))
    for wait in (2, 4, 8):
        left = SignInFailures.objects.get().not_before - timezone.now()
        assert timedelta(seconds=wait - 2) < left <= timedelta(seconds=wait)
        SignInFailures.objects.update(not_before=F("not_before") + timedelta(minutes=1))
        assert "Too many tries" in attempt("a long phrase").text
        SignInFailures.objects.update(not_before=timezone.now())
        assert "do not match" in attempt("wrong").text
    assert AuditEntry.objects.filter(action="sign in", refused=True).count() == (
        8 if name == user.username else 0
    )
    SignInFailures.objects.update(not_before=timezone.now())
    assert (
        (attempt("a long phrase").status_code == 302)
        == (not SignInFailures.objects.exists())
        == (name == user.username)
    )


def test_a_token_is_stored_hashed_and_works_until_it_is_revoked(signed_in):
    (secret,) = messages_after(signed_in, "/account/make-token", {"name": "laptop"})
    assert (
        secret
        not in str([*Token.objects.values(), *AuditEntry.objects.values()]) + signed_in.get("/account").text
    )
    assert with_token(secret).get("/api/v1/runs").status_code == 200
    assert Token.objects.get().used
    signed_in.post("/account/revoke-token", {"token": Token.objects.get().pk})
    assert with_token(secret).get("/api/v1/runs").status_code == 401


def test_a_token_that_has_expired_says_so(signed_in):
    (secret,) = messages_after(signed_in, "/account/make-token", {"name": "cluster", "days": 7})
    assert with_token(secret).get("/api/v1/runs").status_code == 200
    Token.objects.update(expires=F("expires") - timedelta(days=7))
    reply = with_token(secret).get("/api/v1/runs")
    assert (reply.status_code, reply.json()["detail"][:25]) == (401, "The token cluster expired")


@pytest.mark.parametrize("is_admin", [False, True])
def test_a_token_for_one_project_opens_no_other(user, signed_in, project, submit, worker, is_admin):
    user.is_superuser = user.may_drain = is_admin
    user.save()
    inside, outside = submit(project=project.name), submit()
    (secret,) = messages_after(
        signed_in, "/account/make-token", {"name": "a", "project": project.id, "role": Role.ADMIN}
    )
    script = with_token(secret)
    assert [run["id"] for run in script.get("/api/v1/runs").json()["items"]] == [inside.id]
    assert [item["name"] for item in script.get("/api/v1/projects").json()["items"]] == [project.name]
    assert [post(script, f"/runs/{run.id}/pause").status_code for run in (inside, outside)] == [200, 404]
    for name in ("default", "new"):
        assert "only in walking" in post(script, "/experiments", tiny_spec(project=name)).json()["detail"]
    assert (
        post(script, f"/workers/{worker.id}/drain").status_code == script.get("/metrics").status_code == 403
    )


def test_a_token_cannot_make_a_wider_one(user):
    script = with_token(credentials.issue_token(user, "all"))
    assert script.post("/account/make-token", {"name": "more"}).status_code == 403
    assert script.get("/account").status_code == script.post("/launch/example").status_code == 403
    assert Token.objects.count() == 1


def test_requests_past_the_rate_are_refused_for_that_user_alone(client, person, settings):
    settings.MAX_REQUESTS_PER_MINUTE, settings.MAX_ANONYMOUS_REQUESTS_PER_MINUTE = 3, 1
    replies = [client.get("/api/v1/runs") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert "3 requests a minute" in replies[-1].json()["detail"]
    assert 0 < int(replies[-1]["Retry-After"]) <= 60
    # Through the same client, as each has middleware of its own.
    other = {"Authorization": f"Bearer {credentials.issue_token(person('other').user, 'a')}"}
    assert client.get("/api/v1/runs", headers=other).status_code == 200
    assert [client.get("/sign-in", headers={"Authorization": ""}).status_code for _ in range(2)] == [200, 429]


def test_a_cookie_alone_changes_nothing(user, run):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(user)
    assert browser.get(f"/api/v1/runs/{run.id}").status_code == 200
    for prefix in ("", "/api/v1"):
        assert browser.post(f"{prefix}/runs/{run.id}/cancel").status_code == 403


def test_a_clock_that_goes_back_locks_nobody_out(db):
    for _ in range(throttle.FREE_TRIES):
        throttle.register_try("ada")
    SignInFailures.objects.update(not_before=F("not_before") + timedelta(hours=1))
    assert throttle.register_try("ada") == 0
    assert throttle.register_try("ada") > 0
