"""Projects' names, renaming and archiving, and the role that someone really has."""

import pytest

from rlcore.core.errors import SpecError
from tests.training import tiny_spec
from tests.webapp.browsers import messages_after, post
from webapp.accounts.models import Role
from webapp.people import members
from webapp.people.members import get_or_create_project
from webapp.projects.models import Project
from webapp.runs import filters, lifecycle, listing
from webapp.runs.models import Run
from webapp.sweeps import control, engine


def test_names_that_differ_only_in_case_are_one(signed_in, submit):
    assert {submit(project=name).project.name for name in ("Étude", "éTUDE")} == {"Étude"}
    assert "already a project named Étude" in messages_after(signed_in, "/projects/new", {"name": "étude"})[0]


def test_an_older_pair_keeps_working_and_is_told_apart(user, submit):
    for name in ("Alpha", "alpha"):
        Project.objects.create(name=name, everyone=Role.MEMBER)
    for run in [submit(project=name) for name in ("Alpha", "alpha")]:
        assert list(listing.runs(user, q=filters.of_project(run.project))) == [run]
    for ambiguous in (lambda: submit(project="ALPHA"), lambda: listing.runs(user, q="project:ALPHA")):
        with pytest.raises(SpecError, match="may be Alpha or alpha"):
            ambiguous()


@pytest.mark.parametrize("name", ['the "best" one', "“curly”", "a, b:c"])
def test_a_projects_link_lists_its_runs_whatever_its_name(user, submit, name):
    run, _ = submit(project=name), submit()
    assert list(listing.runs(user, q=filters.of_project(run.project))) == [run]


def test_a_renamed_project_is_still_found_by_scripts_and_sweeps(
    user, signed_in, project, project_page, submit
):
    search = {"sweep": {"space": {"gamma": [0.9]}}, "evaluation": {"episodes": 1}}
    control.create(user, tiny_spec(project="walking", **search))
    signed_in.post(f"{project_page}/rename", {"name": "running"})
    engine.advance_all()
    submit(project="walking")
    assert [run.project.name for run in Run.objects.all()] == ["running"] * 2
    assert (
        listing.runs(user, q="project:walking").count() == listing.runs(user, project="walking").count() == 2
    )
    other = get_or_create_project(user, "other").get_absolute_url()
    assert "had that name" in messages_after(signed_in, f"{other}/rename", {"name": "Walking"})[-1]


def test_an_archived_project_can_only_be_read_until_it_is_reopened(
    user, client, signed_in, project_page, submit
):
    run, _ = submit(project="walking"), submit()
    assert "queued or running" in messages_after(signed_in, f"{project_page}/archive")[0]
    lifecycle.pause(run.id, user)
    signed_in.post(f"{project_page}/archive")
    changes = [
        post(client, f"/runs/{run.id}/resume"),
        post(client, "/experiments", tiny_spec(project="walking")),
    ]
    assert [(reply.status_code, "archived" in reply.text) for reply in changes] == [(403, True)] * 2
    assert "only look" in messages_after(signed_in, "/chosen/delete", {"runs": run.id})[0]
    assert client.get(f"/api/v1/runs/{run.id}").status_code == 200
    listed = [
        run.id in signed_in.get("/runs", {"q": q}).text for q in ("", "project:walking", "archived:yes")
    ]
    assert listed == [False, True, True]
    signed_in.post(f"{project_page}/reopen")
    assert post(client, f"/runs/{run.id}/resume").status_code == 200


def test_a_role_that_everyone_overrides_says_so_and_offers_the_fix(signed_in, person, project, project_page):
    members.open_to_everyone(project, Role.MEMBER)
    person("Grace")
    (said,) = messages_after(signed_in, f"{project_page}/set-role", {"name": "grace", "role": Role.VIEWER})
    page = signed_in.get(project_page).text
    assert "Grace is still a member here" in said
    assert all(words in page for words in ("acts as member", "Make everyone a viewer"))
    signed_in.post(f"{project_page}/open", {"role": Role.VIEWER})
    assert "acts as" not in signed_in.get(project_page).text
