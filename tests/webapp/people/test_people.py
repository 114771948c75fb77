"""Invitations, deactivated users and the permissions that an admin gives."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from tests.webapp.browsers import messages_after, post
from webapp.accounts.models import Role, User
from webapp.people import members
from webapp.people.models import Invitation

JOINING = {"username": "ada", "password1": "a long phrase", "password2": "a long phrase"}


def test_an_invitation_lets_one_guest_into_one_project(project, project_page, signed_in, submit):
    inside, outside = submit(project=project.name), submit()
    (link,) = messages_after(signed_in, f"{project_page}/invite", {"name": "Ada", "role": Role.MEMBER})
    assert link.rpartition("/")[2] not in str(list(Invitation.objects.values()))
    guest = Client()
    assert "Join walking" in guest.get(link).text
    assert "too short" in guest.post(link, JOINING | {"password1": "a", "password2": "a"}).text
    assert "already exists" in guest.post(link, JOINING | {"username": "Researcher"}).text
    runs = guest.post(link, JOINING, follow=True).text
    assert (inside.id in runs, outside.id in runs) == (True, False)
    assert Client().post(link, JOINING | {"username": "bob"}).status_code == 404
    guest.post("/launch/example")
    assert User.objects.get(username="ada").experiments.get().project == project
    assert "A guest cannot" in messages_after(guest, "/projects/new", {"name": "more"})[0]


def test_an_invitation_to_the_lab_makes_a_member_of_it(admin, person, run):
    guest = person("visitor", is_guest=True)
    for browser, typed in ((Client(), JOINING), (guest, {})):
        assert run.id in browser.post(messages_after(admin, "/lab/invite")[0], typed, follow=True).text


@pytest.mark.parametrize("end", ["withdrawn", "expired", "inviter gone"])
def test_an_invitation_ends(project_page, signed_in, user, end):
    (link,) = messages_after(signed_in, f"{project_page}/invite")
    if end == "withdrawn":
        signed_in.post(f"{project_page}/withdraw-invitation", {"invitation": Invitation.objects.get().pk})
    elif end == "expired":
        Invitation.objects.update(expires=F("expires") - timedelta(days=7))
    else:
        user.memberships.update(role=Role.MEMBER)
    assert Client().post(link, JOINING).status_code == 404
    assert not User.objects.filter(username="ada").exists()


def test_a_deactivated_user_keeps_their_runs_and_no_way_in(admin, user, client, signed_in, run):
    (link,) = messages_after(admin, "/lab/make-sign-in-link", {"user": user.pk})
    admin.post("/lab/set-lab-role", {"user": user.pk, "lab_role": "deactivated"})
    assert client.get("/api/v1/runs").status_code == 401
    assert signed_in.get("/").status_code == 302
    assert not Client().get(link, follow=True).wsgi_request.user.is_authenticated
    assert admin.get(f"/runs/{run.id}").status_code == 200
    assert (
        "no admin"
        in messages_after(admin, "/lab/set-lab-role", {"user": admin.user.pk, "lab_role": "member"})[0]
    )
    assert members.lab_role(User.objects.get(pk=admin.user.pk)) == "admin"


def test_draining_and_code_are_permissions_that_an_admin_gives(admin, user, client, worker):
    requests = [(f"/workers/{worker.id}/drain", {}), ("/experiments/check", {"command": "python a.py"})]
    assert [post(client, *request).status_code for request in requests] == [403, 403]
    admin.post("/lab/set-lab-role", {"user": user.pk, "lab_role": "member", "code": 1, "drain": 1})
    assert [post(client, *request).status_code for request in requests] == [200, 200]
