"""Names that release 0.2.0 had keep working beside the ones that replaced them."""

import runpy

import pytest
from django.test import Client

from tests.training import tiny_spec
from webapp import settings
from webapp.accounts.credentials import issue_token
from webapp.accounts.models import User
from webapp.audit.models import AuditEntry
from webapp.notifications.models import Notification
from webapp.runs import launch, lifecycle
from webapp.runs.models import Playback, Snapshot
from webapp.streaming import polling
from webapp.streaming.follower import Follower
from webapp.workers.inventory import Inventory
from webapp.workers.models import Worker


@pytest.fixture
def admin(db):
    return User.objects.create_superuser("admin")


@pytest.fixture
def browser(admin):
    browser = Client()
    browser.force_login(admin)
    return browser


@pytest.fixture
def script(admin):
    return Client(headers={"Authorization": f"Bearer {issue_token(admin, 'test')}"})


@pytest.fixture
def run(admin):
    return launch.submit(admin, tiny_spec()).runs.get()


@pytest.fixture
def worker(db):
    inventory, usage = Inventory(cpus=1, memory=1).model_dump(), {"redis_reachable": False}
    return Worker.objects.create(name="one", slots=1, inventory=inventory, usage=usage, release="0.0.1")


@pytest.fixture
def snapshot(run):
    stored = {"key": "a", "size": 1, "format_version": 1, "plan": run.plan, "runtime": {}}
    return Snapshot.objects.create(run=run, project=run.project, step=1, **stored)


def test_a_runs_requested_action_is_also_its_wish_in_replies_and_in_events(script, run, worker):
    assert script.get(f"/api/v1/runs/{run.id}").json()["wish"] is None
    lifecycle.open_attempts({run.id: (worker, "")})
    reply = script.post(f"/api/v1/runs/{run.id}/pause").json()
    follower = Follower(run.id)
    follower.poll(polling.poll({run.id: None})[run.id])
    (event,) = follower.new_state()
    assert [(data["requested_action"], data["wish"]) for data in (reply, event.data)] == [
        ("pause", "pause")
    ] * 2


@pytest.mark.parametrize("action", ["video", "film"])
def test_a_video_is_also_a_film(script, browser, snapshot, action):
    reply = script.post(
        f"/api/v1/snapshots/{snapshot.id}/{action}", {"episodes": 2}, "application/json"
    ).json()
    assert (reply["episodes"], reply["records_video"], reply["filmed"]) == (2, True, True)
    browser.post(f"/snapshots/{snapshot.id}/{action}")
    assert Playback.objects.filter(records_video=True).count() == 2


def test_a_worker_also_has_misfit_and_hears_redis(script, worker):
    (reply,) = script.get("/api/v1/workers").json()["items"]
    assert reply["misfit"] == reply["release_mismatch"] == worker.release_mismatch != ""
    assert (reply["usage"]["redis_reachable"], reply["usage"]["hears_redis"]) == (False, False)


def test_the_openapi_document_marks_them_as_deprecated(script):
    document = script.get("/api/v1/openapi.json").json()
    schemas = document["components"]["schemas"]
    fields = {"RunOut": "wish", "PlaybackOut": "filmed", "WorkerOut": "misfit", "UsageOut": "hears_redis"}
    assert all(schemas[name]["properties"][field]["deprecated"] for name, field in fields.items())
    assert document["paths"]["/api/v1/snapshots/{snapshot_id}/film"]["post"]["deprecated"]


@pytest.mark.parametrize("path", ["/audit-log", "/record"])
def test_the_audit_log_is_also_at_record(browser, path):
    AuditEntry.objects.bulk_create(AuditEntry(who="ada", action=action) for action in ("purge run", "drain"))
    page = browser.get(path, {"q": "purge"}).context["page"]
    assert [entry.action for entry in page] == ["purge run"]


def test_forms_take_their_older_actions_and_fields(browser, admin):
    browser.post("/lab/set-standing", {"user": User.objects.create_user("ada").pk, "standing": "shut out"})
    assert not User.objects.get(username="ada").is_active
    for ticked in ({}, {"wants_notices": "on"}):
        browser.post("/account/set-notices", {"email": "admin@example.org"} | ticked)
        assert User.objects.get(pk=admin.pk).wants_notifications == bool(ticked)


def test_prometheus_has_both_names(script, worker):
    Notification.objects.create(email="ada@example.org", content={})
    lines = set(script.get("/metrics").text.splitlines())
    assert {"rldeck_notifications_undelivered 1.0", "rldeck_notices_undelivered 1.0"} <= lines
    assert 'rldeck_workers{state="misfit"} 1.0' in lines


@pytest.mark.parametrize(
    ("name", "older"),
    [
        ("MAX_ANONYMOUS_REQUESTS_PER_MINUTE", "MAX_STRANGERS_REQUESTS_PER_MINUTE"),
        ("NOTIFICATION_SECONDS", "NOTICE_SECONDS"),
    ],
)
def test_an_older_variable_counts_unless_the_newer_is_set(monkeypatch, name, older):
    monkeypatch.setenv(f"RLDECK_{older}", "7")
    assert runpy.run_path(settings.__file__)[name] == 7
    monkeypatch.setenv(f"RLDECK_{name}", "9")
    assert runpy.run_path(settings.__file__)[name] == 9
