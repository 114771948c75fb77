"""Walks every page and API route, streams and files included, as people who should get little or nothing."""

import inspect
import re
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import resolve

from tests.datasets import recorded
from tests.training import tiny_spec
from tests.webapp.browsers import post, with_token
from tests.webapp.routes import OPEN, PART, every_route, paths
from tests.webapp.world import MARK, stored
from webapp.accounts.credentials import issue_token
from webapp.accounts.models import Role
from webapp.people.members import get_or_create_project
from webapp.runs.models import Run
from webapp.scheduler import overview

pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse")

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# Their parts name nothing of a project's.
SHARED = re.compile(r"(/api/v1)?/(workers|lab|account|chosen|statistics|figure|appendix)\b")


def is_offered(path):
    """False for an action that its view's module never names, which would only be answered as unknown."""
    match = resolve(path)
    action = match.kwargs.get("action")
    return not action or f'"{action}"' in inspect.getsource(inspect.getmodule(match.func))


def walk(browser, world, methods=METHODS):
    """Yields each route, method and reply, with the secrets that the reply holds and the request did not."""
    for route in sorted(every_route() - OPEN - {"/sign-out", "/api/v1/openapi.json", "/launch/example"}):
        named = PART.search(route) and not SHARED.match(route)
        for path in filter(is_offered, paths(route, world.parts)):
            for method in {"POST"} & set(methods) if "action>" in route else methods:
                for fields in [{}] if named else [{}, world.fields]:
                    query = {"query_params": fields} | ({"data": fields} if method == "POST" else {})
                    reply = getattr(browser, method.lower())(path, **query)
                    endless = reply.get("Content-Type") == "text/event-stream"
                    text = b"" if endless else b"".join(reply)
                    reply_text = f"{reply.headers} {text.decode(errors='replace')}"
                    yield (
                        route,
                        method,
                        reply,
                        {
                            secret
                            for secret in world.secrets
                            if secret in reply_text and secret not in f"{path} {fields}"
                        },
                    )


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["no token", "wrong token"])
def test_an_anonymous_client_is_asked_to_sign_in_everywhere(db, headers, settings):
    settings.MAX_ANONYMOUS_REQUESTS_PER_MINUTE = 10**6
    routes, anonymous = every_route() - OPEN, Client(headers=headers)
    assert {"/api/v1/docs", "/api/v1/runs/<run_id>/stream", "/launch", "/metrics"} <= routes
    for path in (PART.sub("1", route) for route in routes):
        for method in METHODS:
            reply = anonymous.generic(method, path)
            for_programs = path.startswith(("/api", "/metrics"))
            assert reply.status_code == 401 if for_programs else reply.url.startswith("/sign-in?"), path


def test_a_worker_token_opens_no_route_even_though_an_admin_made_it(admin, settings):
    settings.MAX_ANONYMOUS_REQUESTS_PER_MINUTE = 10**6
    worker = with_token(overview.make_token(admin.user, {"name": "cluster"})[1])
    for path in (PART.sub("1", route) for route in every_route() - OPEN):
        for method in METHODS:
            reply = worker.generic(method, path)
            if path.startswith(("/api", "/metrics")):
                assert (reply.status_code, "worker token is only for" in reply.text) == (401, True), path
            else:
                assert reply.url.startswith("/sign-in?"), path


def test_a_member_of_another_project_sees_and_changes_nothing(world, person, user):
    outsider = person("outsider")
    get_or_create_project(outsider.user, "theirs")
    before = stored()
    for route, method, reply, leaked in walk(outsider, world):
        assert not leaked, (method, route)
        assert reply.status_code < 500, (method, route)
        if PART.search(route) and not SHARED.match(route):
            assert reply.status_code == 404, (method, route)
    # The walk has launched and made things of the outsider's own.
    for label, rows in stored().items():
        assert all(row in rows for row in before[label]), label
        added = str([row for row in rows if row not in before[label]])
        assert not any(secret in added for secret in world.secrets), label
    assert (user.tokens.count(), type(user).objects.get(pk=user.pk).is_active) == (1, True)


@pytest.mark.parametrize("kind", ["viewer", "viewer's token"])
def test_a_viewer_sees_everything_and_changes_nothing(world, person, project, user, kind):
    if kind == "viewer":
        viewer, methods = person("viewer", project, Role.VIEWER, is_guest=True), METHODS
    else:
        viewer, methods = with_token(issue_token(user, "reads", role=Role.VIEWER)), METHODS[1:]
    before, opened, seen = stored(), {}, set()
    for route, method, reply, leaked in walk(viewer, world, methods):
        assert reply.status_code < 500, (method, route)
        seen |= leaked
        if PART.search(route) and not SHARED.match(route):
            if method == "GET":
                opened[route] = opened.get(route) or reply.status_code not in (403, 404)
            else:
                assert reply.status_code in (403, 405), (method, route)
    assert stored() == before
    # So the walk does reach these things, and would notice them.
    assert all(opened.values())
    assert kind != "viewer" or seen == set(world.secrets)


def test_a_body_reaches_nothing_of_another_project(world, person, project, snapshot_file):
    outsider, fields = with_token(issue_token(person("outsider").user, "own")), world.fields
    uploaded = outsider.post(
        "/api/v1/snapshots", {"file": SimpleUploadedFile("a.zip", snapshot_file.read_bytes())}
    )
    snapshot_id, before = uploaded.json()["id"], stored()
    assert snapshot_id != fields["snapshot"]
    sweep = tiny_spec(project=project.name, evaluation={"episodes": 1}, sweep={"space": {"gamma": [0.9]}})
    for path, body, status, cause in [
        ("/experiments", tiny_spec(project=project.name), 403, "needs the role member"),
        ("/sweeps", sweep, 403, "needs the role member"),
        ("/runs", {"name": "a", "project": project.name}, 403, "needs the role member"),
        (
            "/experiments",
            tiny_spec("bc", dataset="episodes-1"),
            422,
            "No dataset is named episodes-1. Record",
        ),
        ("/experiments", tiny_spec(start_from=fields["snapshot"]), 422, "No snapshot has that id"),
        ("/policies", {"name": "mine", "snapshot": fields["snapshot"]}, 404, "Nothing has that id"),
        ("/policies", {"name": "mine", "run": fields["run"]}, 404, "Nothing has that id"),
        ("/policies", {"name": "pole-1", "snapshot": snapshot_id}, 409, "belongs to another project"),
        (
            "/policies",
            {"name": "mine", "snapshot": snapshot_id, "dataset": "episodes-1"},
            422,
            "belongs to another",
        ),
        (f"/snapshots/{snapshot_id}/record", {"dataset": "episodes-1"}, 422, "belongs to another project"),
    ]:
        reply = post(outsider, path, body)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), (path, reply.text)
    with Path(recorded(episodes=2)).open("rb") as file:
        assert outsider.post("/api/v1/datasets", {"file": file, "name": "episodes-1"}).status_code == 422
    assert stored() | {"core.PendingDeletion": []} == before | {"core.PendingDeletion": []}
    joined = post(
        outsider, "/runs", {"name": "a", "experiment": Run.objects.get(kind="external").experiment_id}
    )
    assert joined.json()["project"] == "default"
    assert MARK not in outsider.get("/api/v1/runs?q=hus_key:1").text
