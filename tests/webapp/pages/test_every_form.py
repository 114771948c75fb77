"""Walks the site, and sends each of its forms twice, and with a bad value in each field."""

import threading
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.test import Client
from django.urls import resolve

from tests.datasets import recorded
from tests.webapp.browsers import messages_after
from tests.webapp.routes import every_route
from tests.webapp.world import stored
from webapp.accounts import credentials
from webapp.accounts.models import IdempotencyRecord, Role, Token, User
from webapp.http import repeated_forms
from webapp.people import invitations
from webapp.people.members import get_or_create_project
from webapp.runs.models import Run
from webapp.sweeps import engine
from webapp.sweeps.models import Sweep

SCRIPT = {"X-Form": "1"}
PASSWORD = "a long way from 1234"
BAD = "[\0"
GOOD = {
    "name": "typed",
    "title": "typed",
    "dataset": "typed",
    "tags": "typed",
    "steps": "5,000",
    "url": "http://127.0.0.1:9/typed",
    "username": "typed",
    **dict.fromkeys(("password1", "password2", "new_password1", "new_password2"), PASSWORD),
}
# They change nothing, or leave for another site or session.
NOT_WALKED = {"/launch/preview", "/launch/code", "/sign-out", "/sign-in", "/launch/example"}


class Form(NamedTuple):
    action: str
    values: dict
    typed: list
    """The names of the fields that a person fills in."""


class Page(HTMLParser):
    """Its links, and a `Form` for each way to send one."""

    def __init__(self, path, html):
        super().__init__()
        self.links, self._path, self._forms, self._buttons, self._open = [], path, {}, [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given, form = dict(attributes), self._forms.get(self._open)
        if tag == "a":
            self.links.append(given["href"])
        elif tag == "form" and given.get("method") == "post":
            self._open = given.get("id", len(self._forms))
            self._forms[self._open] = Form(given.get("action", ""), {}, [])
        elif tag == "button" and "popovertarget" not in given and given.get("type") != "button":
            self._buttons.append((given.get("form", self._open), given))
        elif form and tag in ("input", "textarea", "select") and (name := given.get("name")):
            if given.get("type") not in ("radio", "checkbox") or "checked" in given:
                form.values[name] = given.get("value", "")
            if tag != "select" and given.get("type") not in ("hidden", "radio", "checkbox"):
                form.typed.append(name)
            self._select = name
        elif form and tag == "option" and "selected" in given and "value" in given:
            form.values[self._select] = given["value"]

    def handle_endtag(self, tag):
        self._open = None if tag == "form" else self._open

    def forms(self):
        for form_id, button in self._buttons:
            if (form := self._forms.get(form_id)) and (form_id != "act" or "formaction" in button):
                own = {button["name"]: button["value"]} if "name" in button else {}
                action = urljoin(self._path, button.get("formaction", form.action))
                yield form._replace(action=action, values=form.values | own)


def kind_of(url):
    match = resolve(urlsplit(url).path)
    return f"/{match.route}", match.kwargs.get("action")


@pytest.fixture
def forms(world, user, signed_in, project):
    """Each kind of form on the site, with the browser that may send it."""
    User.objects.update(is_superuser=True)
    get_or_create_project(user, "default")
    engine.advance_all()
    Sweep.objects.get().trials.update(state="complete", history=[[16, 1.0]], seed_scores=[1.0])
    open_pages = [
        f"/invitation/{invitations.issue(user, project, Role.MEMBER, '')}",
        credentials.issue_link(user, True),
    ]
    pending, seen, found = ["/", *open_pages], set(), {}
    while pending:
        path = pending.pop()
        if urlsplit(path).path in seen or path.startswith(("/api/", "/compare/report", "/curves")):
            continue
        seen.add(urlsplit(path).path)
        browser = Client() if path in open_pages else signed_in
        page = Page(path, browser.get(path, follow=path.startswith("/views/")).text)
        # In the page's order, as ids are random.
        pending += [link for link in page.links if link.startswith("/") and "sign-in?" not in link]
        for form in page.forms():
            chosen = {"runs": world.fields["runs"]} if form.action.startswith("/chosen") else {}
            found.setdefault(kind_of(form.action), (browser, form._replace(values=form.values | chosen)))
    return {kind: pair for kind, pair in found.items() if kind[0] not in NOT_WALKED}


def send(browser, form, snapshot_file, **changes):
    values = form.values | {name: GOOD[name] for name in GOOD.keys() & form.typed} | changes
    values.pop("previewed", None)
    if "file" in form.typed:
        content = Path(recorded(episodes=6) if form.action == "/datasets" else snapshot_file).read_bytes()
        values["file"] = SimpleUploadedFile("file.zip", changes.get("file", "").encode() or content)
    return browser.post(form.action, values, headers=SCRIPT)


def everything():
    return stored(), Token.objects.count(), list(User.objects.values_list("password"))


def each(forms):
    """None sees what another has done."""
    for kind, (browser, form) in forms.items():
        twin = Client()
        twin.cookies.load({name: cookie.value for name, cookie in browser.cookies.items()})
        with transaction.atomic():
            yield kind, twin, form
            transaction.set_rollback(True)


@pytest.mark.slow
def test_each_form_that_is_sent_twice_acts_once_and_gives_the_same_result(forms, snapshot_file):
    posted_to = {route for route in every_route() if "<slug:action>" in route}
    assert posted_to - {route for route, _ in forms} == set()
    acted = set()
    for kind, browser, form in each(forms):
        before, first = everything(), send(browser, form, snapshot_file)
        after, second = everything(), send(browser, form, snapshot_file)
        assert first.status_code in (200, 422), (kind, first.text)
        assert (second.json(), everything()) == (first.json(), after), kind
        if "location" in first.json() and after != before:
            acted.add(kind[1] or kind[0])
    assert acted >= {"/launch", "/invitation/<slug:secret>", "/account", "/datasets", "/policies/publish"}
    assert acted >= {"confirm", "record", "make-token", "restore", "invite", "evaluate", "withdraw", "token"}


@pytest.mark.slow
def test_a_bad_value_is_told_to_its_field_and_changes_nothing(forms, snapshot_file):
    faults = []
    for kind, browser, form in each(forms):
        # The first is sent with no script. The others do not use the field beside them.
        if kind[0].startswith("/invitation") or kind[1] in ("pause", "resume", "cancel", "delete"):
            continue
        before = everything()
        for name in [name for name in form.typed[:6] if name not in ("own_algorithm", "spec")]:
            reply = send(browser, form, snapshot_file, **{name: BAD})
            fields = {error["field"].partition(".")[0] for error in reply.json().get("errors", ())}
            if reply.status_code != 422 or not fields & {name, name.partition(".")[0], "new_password2"}:
                faults.append((kind, name, reply.json()))
        assert everything() == before, kind
    assert faults == []


def test_all_of_a_forms_errors_come_at_once(signed_in, run, start, save):
    path = f"/snapshots/{save(start(run), run, 16).id}"
    for action, typed in {
        "record": {"dataset": "no spaces", "episodes": "0", "noise": "2", "seed": "x"},
        "evaluate": {"episodes": "0", "env_args": "{", "seed": "x"},
    }.items():
        errors = signed_in.post(f"{path}/{action}", typed, headers=SCRIPT).json()["errors"]
        assert sorted(error["field"] for error in errors) == sorted(typed)


def test_a_second_click_sees_the_secret_which_the_database_never_holds(signed_in, monkeypatch):
    typed = {"name": "mine", "key": "abc"}
    (secret,), repeated = (messages_after(signed_in, "/account/make-token", typed) for _ in range(2))
    assert (repeated, Token.objects.count()) == ([secret], 1)
    assert secret[4:] not in str(list(IdempotencyRecord.objects.values()))
    monkeypatch.setattr(repeated_forms, "DOUBLE_CLICK_SECONDS", 0)
    assert messages_after(signed_in, "/account/make-token", typed) == [
        "That was sent before, so it was not done again."
    ]


@pytest.mark.django_db(transaction=True)
def test_two_clicks_at_once_make_one_account_and_both_are_signed_in(user, project):
    link = f"/invitation/{invitations.issue(user, project, Role.MEMBER, '')}"
    typed = {"username": "new", "password1": PASSWORD, "password2": PASSWORD, "key": "abc"}
    browsers, places = [Client(), Client()], []

    def click(browser):
        places.append(browser.post(link, typed)["Location"])
        connection.close()

    threads = [threading.Thread(target=click, args=[browser]) for browser in browsers]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert (places, [browser.get("/account").status_code for browser in browsers]) == (["/"] * 2, [200] * 2)


def test_a_refusal_is_not_remembered(signed_in, run):
    path, typed = f"/runs/{run.id}/resume", {"key": "abc"}
    assert "is queued" in messages_after(signed_in, path, typed)[0]
    signed_in.post(f"/runs/{run.id}/pause")
    signed_in.post(path, typed)
    assert Run.objects.get().state == "queued"


def test_no_error_page_is_the_frameworks(user):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(user)
    assert browser.post("/sign-in", {"username": "from another tab"})["Location"] == "/"
    assert browser.get("/launch/code")["Location"] == "/launch"
    replies = [browser.post("/launch"), browser.get("/launch/preview"), browser.get("/sign-out")]
    assert [(reply.status_code, "Back to the runs" in reply.text) for reply in replies] == [
        *((403, True), (405, True), (405, True))
    ]
