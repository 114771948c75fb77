from tests.training import tiny_spec
from tests.webapp.browsers import messages_after, post
from webapp.accounts.models import Role
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs.models import Run
from webapp.sweeps import control, engine
from webapp.sweeps.models import Sweep


def test_a_new_project_is_its_makers_and_the_default_one_the_labs(submit, person, signed_in):
    private, shared, colleague = submit(project="mine"), submit(), person("colleague")
    assert [colleague.get(f"/runs/{run.id}").status_code for run in (private, shared)] == [404, 200]
    assert person("visitor", is_guest=True).get(f"/runs/{shared.id}").status_code == 404
    signed_in.post(f"{private.project.get_absolute_url()}/open", {"role": Role.VIEWER})
    assert colleague.get(f"/runs/{private.id}").status_code == 200
    assert colleague.post(f"/runs/{private.id}/pause").status_code == 403


def test_a_member_steers_runs_and_only_an_admin_people(
    project, project_page, person, submit, signed_in, user
):
    run, member = submit(project=project.name), person("member", project, Role.MEMBER)
    member.post(f"/runs/{run.id}/pause")
    assert Run.objects.get().state == "paused"
    assert member.post(f"{project_page}/set-role", {"name": "member", "role": Role.ADMIN}).status_code == 403
    assert "no admin" in messages_after(signed_in, f"{project_page}/set-role", {"name": user.username})[0]
    signed_in.post(f"{project_page}/set-role", {"name": "member", "role": Role.ADMIN})
    signed_in.post(f"{project_page}/set-role", {"name": user.username})
    assert (access.role_in(member.user, project), access.role_in(user, project)) == (Role.ADMIN, None)


def test_acting_on_many_leaves_those_of_which_one_is_a_viewer(project, person, submit):
    theirs, shared = submit(project=project.name), submit()
    words = messages_after(person("viewer", project, Role.VIEWER), "/chosen/pause", {"all": 1})
    assert words == ["Paused 1 run.", "1 left as it was. You may only look at walking."]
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


def test_a_refused_request_makes_no_project(client):
    assert post(client, "/experiments/check", tiny_spec(project="new")).status_code == 200
    assert post(client, "/experiments", tiny_spec(project="new", params={"gamma": 2})).status_code == 422
    assert not Project.objects.exists()
