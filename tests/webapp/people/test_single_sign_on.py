"""Against a real OpenID Connect provider on loopback."""

import socket

import httpx
import oidc_provider_mock
import pytest
from allauth.socialaccount import providers
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from django.test import Client

from tests.webapp.browsers import messages_after
from webapp.accounts.models import Role, User
from webapp.projects import access

CLAIMS = {"preferred_username": "researcher", "email": "ada@example.org", "email_verified": True}


@pytest.fixture(scope="module")
def provider():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with oidc_provider_mock.run_server_in_thread(
            user_claims=[oidc_provider_mock.User(sub="ada", claims=CLAIMS)]
        ) as server:
            yield f"http://localhost:{server.server_port}"


@pytest.fixture(autouse=True)
def configured(provider, settings, db):
    app = {"provider_id": "oidc", "client_id": "rldeck", "secret": "s", "settings": {"server_url": provider}}
    settings.OIDC_URL, settings.OIDC_NAME = provider, "the university"
    settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}
    providers.registry.register(OpenIDConnectProvider)
    return app


def way_back(browser, answer=None, **form):
    leaving = browser.post("/sso/oidc", form)
    return httpx.post(leaving.url, data=answer or {"sub": "ada"}).headers["Location"]


def through_provider(browser, answer=None, **form):
    return browser.get(way_back(browser, answer, **form), follow=True)


def test_someone_unknown_needs_an_invitation_whatever_name_and_address_they_have(user):
    User.objects.update(email=CLAIMS["email"])
    reply = through_provider(Client())
    assert "You have no account here yet" in reply.text
    assert not reply.wsgi_request.user.is_authenticated
    assert User.objects.count() == 1


def test_an_invitation_makes_an_account_that_signs_in_from_then_on(project, signed_in, user):
    (link,) = messages_after(signed_in, f"{project.get_absolute_url()}/invite", {"role": Role.VIEWER})
    browser = Client()
    path = browser.get(link).wsgi_request.path
    reply = through_provider(browser, next=path)
    ada = User.objects.exclude(pk=user.pk).get()
    assert (reply.wsgi_request.user, reply.wsgi_request.path) == (ada, "/")
    assert (ada.is_guest, ada.email, access.role_in(ada, project)) == (True, CLAIMS["email"], Role.VIEWER)
    assert Client().get(link).status_code == 404
    assert through_provider(Client(), next="https://example.org/").redirect_chain == [("/", 302)]
    User.objects.update(is_active=False)
    assert "deactivated this account" in through_provider(Client()).text


def test_an_open_provider_lets_all_its_people_into_the_lab(settings):
    settings.OIDC_OPEN = True
    ada = through_provider(Client()).wsgi_request.user
    assert (ada.username, ada.is_guest, ada.is_superuser) == ("researcher", False, False)


def test_an_account_is_connected_by_its_owner_and_only_to_one(signed_in, user, person):
    assert "Single sign-on is connected" in through_provider(signed_in, process="connect").text
    assert "already opens another" in through_provider(person("other"), process="connect").text
    assert through_provider(Client()).wsgi_request.user == user


def test_a_sign_in_that_is_denied_or_finished_by_another_browser_lets_nobody_in(settings):
    settings.OIDC_OPEN = True
    for reply in (
        through_provider(Client(), {"action": "deny"}),
        Client().get(way_back(Client()), follow=True),
    ):
        assert "was cancelled, or failed" in reply.text
    assert not User.objects.exists()


def test_a_provider_that_is_down_is_named(configured):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        configured["settings"]["server_url"] = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        assert "the university cannot be reached" in Client().post("/sso/oidc", follow=True).text
