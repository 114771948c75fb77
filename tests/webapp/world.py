"""One of everything, for the tests that walk the whole site."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.datasets import recorded
from tests.training import tiny_spec, train
from tests.webapp.browsers import messages_after, post
from tests.webapp.series import batch_of
from tests.webapp.zips import zipped
from webapp import pages
from webapp.code import permissions
from webapp.core.storage import store
from webapp.metrics.points import Points
from webapp.notifications import webhooks
from webapp.runs import files, trash
from webapp.runs.models import Experiment, Playback, Run
from webapp.workspace.models import SavedView

MARK = "hush"
# Using the server changes these.
PERSONAL = (
    "audit.AuditEntry",
    "sessions.Session",
    "accounts.Token",
    "accounts.User",
    "accounts.IdempotencyRecord",
)


class World(NamedTuple):
    parts: dict
    """Values for each part that a route may have. A new kind of part fails the walk until it is here."""
    fields: dict
    """All that a form or a query string could name it by."""
    secrets: list


@pytest.fixture(scope="module")
def snapshot_file(tmp_path_factory):
    return train(tiny_spec(steps=16), tmp_path_factory.mktemp("run")).snapshots[16]


@pytest.fixture
def world(user, client, signed_in, project, worker, submit, start, save, reported, snapshot_file, settings):
    """One of everything, in a private project."""
    # The worker sends no heartbeats, and a walk outlasts the default.
    settings.LOST_SECONDS = 3600

    def made(path, body=None, **form):
        reply = client.post(f"/api/v1{path}", form) if form else post(client, path, body)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def file(path):
        return SimpleUploadedFile("file.zip", Path(path).read_bytes())

    permissions.grant(user, True)
    labels = {"project": project.name, "name": f"{MARK}-name", "tags": [f"{MARK}-tag"]}
    run, queued, deleted = (submit(**labels) for _ in range(3))
    job = start(run)
    job.write(batch_of({f"train/{MARK}": Points.of([1], [1], [1])}, log=MARK))
    snapshot = save(job, run, 16)
    trash.delete(deleted.id, user)
    external = reported({f"{MARK}/metric": [1]}, "running", params={f"{MARK}_key": 1}, **labels)
    files.add(external.id, f"{MARK}.pt", snapshot_file)
    video = Playback.objects.create(
        run=run,
        snapshot=snapshot,
        step=1,
        episodes=1,
        seed=0,
        records_video=True,
        video_key="videos/walk.webm",
    )
    store().put(video.video_key, snapshot_file)
    code = made("/code", file=SimpleUploadedFile("code.zip", zipped({f"{MARK}.py": ""})))["sha256"]
    made("/experiments", {"command": f"python {MARK}.py", "code": code} | labels)
    sweep = made(
        "/sweeps", tiny_spec(evaluation={"episodes": 1}, sweep={"space": {"gamma": [0.9]}}, **labels)
    )["id"]
    matrix = {"algorithms": ["ppo"], "envs": ["CartPole-v1"]}
    benchmark = made("/benchmarks", {"steps": 16, "benchmark": matrix} | labels)["id"]
    signed_in.post("/views/new", {"name": f"{MARK}-view", "project": project.name})
    view = SavedView.objects.get().id
    upload = made("/snapshots", file=file(snapshot_file), project=project.name)["id"]
    made("/datasets", file=file(recorded()), name="episodes-1", project=project.name)
    made("/policies", {"name": "pole-1/latest", "snapshot": upload, "dataset": "episodes-1"})
    made(f"/snapshots/{upload}/record", {"dataset": "episodes-2"})
    token = made("/policies/pole-1/latest/tokens", {"name": f"{MARK}-actor"})["id"]
    webhooks.allow("http://127.0.0.1:9/")
    hook = webhooks.add(project, "http://127.0.0.1:9/walk")
    messages_after(signed_in, f"/compare/share?runs={run.id}", {"title": f"{MARK}-share"})
    messages_after(signed_in, f"{project.get_absolute_url()}/invite", {"name": f"{MARK}-guest"})

    sources = " ".join(path.read_text() for path in Path(pages.__file__).parent.glob("*.py"))
    actions = set(re.findall(r'"([a-z-]+)": (?:lambda|lifecycle\.|[a-z]+_[a-z]+,\n)', sources))
    # A deprecated name, which is in no such table.
    actions.add("film")
    assert {"pause", "purge", "set-role", "make-token", "drain", "rollback"} <= actions
    parts = {
        "run_id": [run.id, deleted.id, external.id],
        "experiment_id": [run.experiment_id],
        "snapshot_id": [snapshot.id],
        "playback_id": [video.id],
        "sweep_id": [sweep],
        "benchmark_id": [benchmark],
        "view_id": [view],
        "project_id": [project.id],
        "worker_id": [worker.id],
        "sha256": [code],
        "name": ["episodes-1"],
        "group": ["pole-1"],
        "label": ["latest"],
        "token_id": [token],
        "path": [f"{MARK}.pt"],
        "number": ["0"],
        "suffix": ["md", "svg"],
        "action": sorted(actions),
    }
    fields = {
        "runs": f"{queued.id},{external.id}",
        "experiments": run.experiment_id,
        "experiment": run.experiment_id,
        "clone": run.id,
        "run": run.id,
        "snapshot": upload,
        "code": code,
        "project": project.name,
        "name": "episode/return",
        "title": "mine",
        "benchmark": benchmark,
        "text": MARK[:3],
        "tags": "mine",
        "all": "1",
        "algorithm": "bc",
        "deleted": Run.with_trash.get(pk=deleted.id).deleted.isoformat(),
        "webhook": hook.pk,
        "share": user.shares.get().pk,
        "invitation": project.invitations.get().pk,
        "token": user.tokens.get().pk,
        "user": user.pk,
        "lab_role": "deactivated",
    }
    ids = [
        *Run.with_trash.values_list("id", flat=True),
        *Experiment.objects.visible().values_list("id", flat=True),
    ]
    return World(
        parts,
        fields,
        [
            MARK,
            project.name,
            project.id,
            "episodes-1",
            "episodes-2",
            "pole-1",
            sweep,
            benchmark,
            view,
            upload,
            code,
            *ids,
        ],
    )


def stored():
    models = (model for model in apps.get_models(True) if model._meta.label not in PERSONAL)
    return {model._meta.label: list(model._base_manager.order_by("pk").values_list()) for model in models}
