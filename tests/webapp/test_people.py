"""Roles, invitations, shared links and the record."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from tests.training import tiny_spec
from tests.webapp.browsers import holding, post, said
from webapp.accounts.credentials import issue_token
from webapp.accounts.models import Role, User
from webapp.people import access, members
from webapp.people.models import Entry, Invitation, Share
from webapp.runs.models import Project, Run
from webapp.sweeps import control, engine
from webapp.sweeps.models import Sweep

JOINING = {"username": "ada", "password1": "a long phrase", "password2": "a long phrase"}


@pytest.fixture
def admin(person):
    return person("boss", is_superuser=True)


@pytest.fixture
def page(project):
    return project.get_absolute_url()


def test_a_new_project_is_its_makers_and_the_default_one_the_labs(submit, person, signed_in):
    private, shared, colleague = submit(project="mine"), submit(), person("colleague")
    assert [colleague.get(f"/runs/{run.id}").status_code for run in (private, shared)] == [404, 200]
    assert person("visitor", is_guest=True).get(f"/runs/{shared.id}").status_code == 404
    signed_in.post(f"{private.project.get_absolute_url()}/open", {"role": Role.VIEWER})
    assert colleague.get(f"/runs/{private.id}").status_code == 200
    assert colleague.post(f"/runs/{private.id}/pause").status_code == 403


def test_a_member_steers_runs_and_only_an_admin_people(project, page, person, submit, signed_in, user):
    run, member = submit(project=project.name), person("member", project, Role.MEMBER)
    member.post(f"/runs/{run.id}/pause")
    assert Run.objects.get().state == "paused"
    assert member.post(f"{page}/set-role", {"name": "member", "role": Role.ADMIN}).status_code == 403
    assert "no admin" in said(signed_in, f"{page}/set-role", {"name": user.username})[0]
    signed_in.post(f"{page}/set-role", {"name": "member", "role": Role.ADMIN})
    signed_in.post(f"{page}/set-role", {"name": user.username})
    assert (access.role_in(member.user, project), access.role_in(user, project)) == (Role.ADMIN, None)


def test_acting_on_many_leaves_those_of_which_one_is_a_viewer(project, person, submit):
    theirs, shared = submit(project=project.name), submit()
    words = said(person("viewer", project, Role.VIEWER), "/chosen/pause", {"all": 1})
    assert words == ["Paused 1 run.", "1 left as it was. You are only a viewer in walking."]
    assert dict(Run.objects.values_list("id", "state")) == {theirs.id: "queued", shared.id: "paused"}


def test_others_runs_keep_their_places_and_slots_but_not_their_names(project, person, submit, start):
    start(submit(project=project.name))
    submit(project=project.name)
    seen, other = submit(), person("other")
    assert [(run["id"], run["place"]) for run in other.get("/api/v1/queue").json()["items"]] == [(seen.id, 2)]
    (worker,) = other.get("/api/v1/workers").json()["items"]
    assert (worker["busy"], worker["running"]) == (1, [])


def test_a_sweep_pauses_once_its_owner_has_left_the_project(project, person):
    member = person("member", project, Role.MEMBER).user
    sweep = {"sweep": {"space": {"gamma": [0.9]}}, "evaluation": {"episodes": 1}}
    control.create(member, tiny_spec(project=project.name, **sweep))
    member.memberships.all().delete()
    engine.advance_all()
    assert (Sweep.objects.get().state, Run.objects.count()) == ("paused", 0)


def test_an_invitation_lets_one_guest_into_one_project(project, page, signed_in, submit):
    inside, outside = submit(project=project.name), submit()
    (link,) = said(signed_in, f"{page}/invite", {"name": "Ada", "role": Role.MEMBER})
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
    assert "A guest cannot" in said(guest, "/projects/new", {"name": "more"})[0]


def test_an_invitation_to_the_lab_makes_a_member_of_it(admin, person, run):
    guest = person("visitor", is_guest=True)
    for browser, typed in ((Client(), JOINING), (guest, {})):
        assert run.id in browser.post(said(admin, "/lab/invite")[0], typed, follow=True).text


@pytest.mark.parametrize("end", ["withdrawn", "expired", "inviter gone"])
def test_an_invitation_ends(page, signed_in, user, end):
    (link,) = said(signed_in, f"{page}/invite")
    if end == "withdrawn":
        signed_in.post(f"{page}/withdraw-invitation", {"invitation": Invitation.objects.get().pk})
    elif end == "expired":
        Invitation.objects.update(expires=F("expires") - timedelta(days=7))
    else:
        user.memberships.update(role=Role.MEMBER)
    assert Client().post(link, JOINING).status_code == 404
    assert not User.objects.filter(username="ada").exists()


def test_someone_who_is_shut_out_keeps_their_runs_and_no_way_in(admin, user, client, signed_in, run):
    (link,) = said(admin, "/lab/make-sign-in-link", {"user": user.pk})
    admin.post("/lab/set-standing", {"user": user.pk, "standing": "shut out"})
    assert client.get("/api/v1/runs").status_code == 401
    assert signed_in.get("/").status_code == 302
    assert not Client().get(link, follow=True).wsgi_request.user.is_authenticated
    assert admin.get(f"/runs/{run.id}").status_code == 200
    assert "no admin" in said(admin, "/lab/set-standing", {"user": admin.user.pk, "standing": "member"})[0]
    assert members.standing(User.objects.get(pk=admin.user.pk)) == "admin"


def test_draining_and_code_are_permissions_that_an_admin_gives(admin, user, client, worker):
    asked = [(f"/workers/{worker.id}/drain", {}), ("/experiments/check", {"command": "python a.py"})]
    assert [post(client, *own).status_code for own in asked] == [403, 403]
    admin.post("/lab/set-standing", {"user": user.pk, "standing": "member", "code": 1, "drain": 1})
    assert [post(client, *own).status_code for own in asked] == [200, 200]


@pytest.mark.parametrize("end", ["revoked", "revoked by an admin", "expired", "owner gone", "deleted"])
def test_a_link_shows_just_the_runs_that_were_shared_until_it_ends(
    project, page, person, signed_in, reported, end
):
    shared = reported({"episode/return": [1, 2]}, name="<b>first", project=project.name)
    member = person("member", project, Role.MEMBER)
    (link,) = said(member, "/compare/share?q=project:walking&smoothing=0.5", {"title": "<i>Walk", "days": 7})
    later = reported({"episode/return": [3]}, project=project.name)
    shown = Client().get(link)
    assert (shared.id in shown.text, later.id in shown.text) == (True, False)
    assert "&lt;i&gt;Walk" in shown.text
    assert "<b>first" not in shown.text
    assert "weight of 0.5" in shown.text
    assert Client().post(link).status_code == 405
    if end == "revoked":
        member.post("/account/revoke-link", {"share": Share.objects.get().pk})
    elif end == "revoked by an admin":
        signed_in.post(f"{page}/revoke-link", {"share": Share.objects.get().pk})
    elif end == "expired":
        Share.objects.update(expires=F("expires") - timedelta(days=7))
    elif end == "owner gone":
        member.user.memberships.all().delete()
    else:
        member.post(f"/runs/{shared.id}/delete")
    assert Client().get(link).status_code == 404


def test_the_record_says_who_did_what_and_what_was_refused(user, project, page, person, signed_in, admin):
    viewer, script = person("viewer", project, Role.VIEWER), holding(issue_token(user, "laptop"))
    Entry.objects.all().delete()
    made = post(script, "/experiments", tiny_spec(project=project.name, name="walk")).json()
    run = made["runs"][0]["id"]
    script.get(f"/api/v1/runs/{run}")
    post(script, "/experiments", {"steps": "many"})
    viewer.post(f"/runs/{run}/cancel")
    signed_in.post(f"/runs/{run}/resume")
    script.delete(f"/api/v1/runs/{run}")
    signed_in.post(f"/trash/{run}/purge")
    signed_in.post(f"{page}/set-role", {"name": "viewer", "role": Role.MEMBER})
    by_token, subject = "researcher (token: laptop)", f"walk, seed 0 ({run})"
    assert list(
        Entry.objects.filter(project=project).reverse().values_list("who", "action", "subject", "refused")
    ) == [
        (by_token, "create experiment", f"walk ({made['id']})", False),
        ("viewer", "cancel run", subject, True),
        ("researcher", "resume run", subject, True),
        (by_token, "delete run", subject, False),
        ("researcher", "purge run", subject, False),
        ("researcher", "set role", "walking; viewer as member", False),
    ]
    assert Entry.objects.count() == 6
    assert [run in own.get("/record?q=purge").text for own in (signed_in, admin, viewer)] == [
        True,
        True,
        False,
    ]


def test_a_refused_request_makes_no_project(client):
    assert post(client, "/experiments/check", tiny_spec(project="new")).status_code == 200
    assert post(client, "/experiments", tiny_spec(project="new", params={"gamma": 2})).status_code == 422
    assert not Project.objects.exists()
