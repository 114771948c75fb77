"""Access that has ended stays ended, and a password or a link is not taken over in passing."""

import pytest
from django.test import Client

from tests.webapp.browsers import messages_after, with_token
from webapp.accounts import credentials
from webapp.accounts.models import Role, User
from webapp.audit.models import AuditEntry
from webapp.people import invitations, members
from webapp.sharing import shares

OLD, NEW = "the first passphrase", "the second passphrase"


def setting(password):
    return {"new_password1": password, "new_password2": password}


@pytest.mark.parametrize("by_the_last_release", [False, True])
def test_nothing_from_before_a_deactivation_works_after_it(
    admin, person, project, reported, by_the_last_release
):
    browser = person("leaver", project, Role.ADMIN)
    leaver, run = browser.user, reported({"a": [1]}, project=project.name)
    script = with_token(credentials.issue_token(leaver, "script"))
    paths = [
        f"/shared/{shares.issue(leaver, [run], 'paper', '', None)}",
        f"/invitation/{invitations.issue(leaver, project, Role.MEMBER, '')}",
        credentials.issue_link(leaver, needs_click=True),
    ]

    def working():
        replies = [
            browser.get("/account"),
            script.get("/api/v1/runs"),
            *(Client().get(path) for path in paths),
        ]
        return [reply.status_code == 200 for reply in replies]

    assert working() == [True] * 5
    if by_the_last_release:
        User.objects.filter(pk=leaver.pk).update(is_active=False)
    else:
        admin.post("/lab/set-lab-role", {"user": leaver.pk, "lab_role": "deactivated"})
    admin.post("/lab/set-lab-role", {"user": leaver.pk, "lab_role": "member"})
    assert working() == [False] * 5


def test_a_shared_link_does_not_open_again_when_its_maker_returns(user, person, project, reported):
    maker = person("maker", project, Role.MEMBER).user
    link = f"/shared/{shares.issue(maker, [reported({'a': [1]}, project=project.name)], 'paper', '', None)}"
    members.set_role(user, project, maker, Role.ADMIN)
    assert Client().get(link).status_code == 200
    for role in (None, Role.MEMBER):
        members.set_role(user, project, maker, role)
    assert Client().get(link).status_code == 404


def test_changing_a_password_needs_the_present_one_and_ends_sign_in_links(person):
    browser = person("grace", password=OLD)
    link = credentials.issue_link(browser.user)
    for present in ({}, {"old_password": "a guess"}):
        assert "old_password" in messages_after(browser, "/account", setting(NEW) | present)[0]
    assert "is set" in messages_after(browser, "/account", setting(NEW) | {"old_password": OLD})[0]
    assert (Client().login(username="grace", password=NEW), Client().get(link)["Location"]) == (
        True,
        "/sign-in",
    )


def test_an_admins_link_is_spent_by_a_click_and_replaces_a_lost_password_once(admin, person):
    grace = person("grace", password=OLD).user
    (link,) = messages_after(admin, "/lab/make-sign-in-link", {"user": grace.pk})
    preview, browser = Client(), Client()
    assert (preview.get(link).status_code, preview.get("/account").status_code) == (200, 302)
    assert (browser.post(link)["Location"], preview.post(link)["Location"]) == ("/account", "/sign-in")
    assert "is set" in messages_after(browser, "/account", setting(NEW))[0]
    assert "old_password" in messages_after(browser, "/account", setting(OLD))[0]


def test_names_ignore_case_when_signing_in_and_an_older_pair_is_told_apart(person):
    for name in ("Grace", "Ada", "ada"):
        person(name, password=f"{name} {OLD}")
    tries = [("GRACE", "Grace"), ("Ada", "Ada"), ("ada", "ada"), ("ada", "Ada"), ("ADA", "Ada")]
    assert [Client().login(username=typed, password=f"{whose} {OLD}") for typed, whose in tries] == [
        *(True, True, True, False, False)
    ]


def test_the_audit_log_says_which_invitation_and_project(signed_in, project, project_page):
    signed_in.post("/projects/new", {"name": "running"})
    signed_in.post(f"{project_page}/invite", {"name": "Ada"})
    signed_in.post(f"{project_page}/withdraw-invitation", {"invitation": project.invitations.get().pk})
    withdrawal, _, making = AuditEntry.objects.exclude(action="sign in")
    assert ("for Ada" in withdrawal.subject, "running" in making.subject) == (True, True)
