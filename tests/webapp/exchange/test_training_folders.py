"""What the routes for training folders refuse, and what they keep. `rldeck import` has its own tests."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from rlcore.planning.resolve import resolve
from rlcore.snapshots import thinning
from tests.folders import SPEC, train_in
from tests.training import tiny_spec
from tests.webapp.zips import zipped
from webapp.accounts.models import Role
from webapp.code import permissions
from webapp.exchange.folder_runs import MIXED_CODE
from webapp.metrics import series
from webapp.runs.models import Experiment, Run

HEADER = "name,step,value,time\n"


def announce(client, spec=SPEC, inputs=(), **changes):
    body = {"id": "a", "spec": resolve(spec).model_dump(mode="json") | changes, "inputs": dict(inputs)}
    return client.post("/api/v1/imports/folders", body, content_type="application/json")


def first_run(reply):
    return Run.objects.get(pk=reply.json()["seeds"][0]["run"])


def send_progress(client, run, metrics=HEADER, **fields):
    texts = {"progress": json.dumps({"record": {"steps": run.steps}} | fields), "metrics": metrics}
    files = {name: SimpleUploadedFile(name, text.encode()) for name, text in texts.items()}
    return client.post(f"/api/v1/runs/{run.id}/import", files)


def send_snapshot(client, run, path, number=1):
    with path.open("rb") as file:
        return client.post(f"/api/v1/runs/{run.id}/import/snapshots", {"file": file, "number": number})


def test_it_needs_a_member_and_for_code_the_permission(client, person, project):
    run = first_run(announce(client, project=project.name))
    viewer, member = person("viewer", project, Role.VIEWER), person("member", project, Role.MEMBER)
    assert announce(viewer, project=project.name).status_code == 403
    assert [send_progress(who, run).status_code for who in (viewer, person("other"), member)] == [
        403,
        404,
        200,
    ]
    assert first_run(announce(member, project=project.name)) == run
    for refused in (announce(client, env="lab:Pole"), send_progress(client, run, code="a" * 64)):
        assert (refused.status_code, "permission to run code" in refused.text) == (403, True)


def test_another_spec_a_foreign_snapshot_and_a_run_that_trains_here_are_refused(client, run, tmp_path):
    imported = first_run(announce(client))
    assert "has another execution" in announce(client, execution="auto").text
    assert "not imported from a folder" in send_progress(client, run).text
    for index, (change, message) in enumerate(
        [
            ({}, "fewer rows than the snapshot at step 80 covers"),
            ({"seeds": [1]}, "of another seed"),
            ({"params": SPEC["params"] | {"gamma": 0.5}}, "another params.gamma"),
        ]
    ):
        (folder,) = train_in(tmp_path / str(index), SPEC | change, killed_at=80)
        assert message in send_snapshot(client, imported, folder.snapshots()[80]).text
    assert not imported.snapshots.exists()


@pytest.mark.parametrize(
    "metrics",
    [
        "step,name,value,time\n",
        f"{HEADER}a,1,x,1\n",
        f"{HEADER}a,-1,1,1\n",
        f"{HEADER},1,1,1\n",
        f"{HEADER}a,2,1,1\na,1,1,1\n",
    ],
)
def test_metrics_that_rldeck_did_not_write_are_refused(client, metrics):
    reply = send_progress(client, first_run(announce(client)), metrics)
    assert (reply.status_code, "metrics.csv is not as rldeck train wrote it" in reply.text) == (422, True)


def test_rows_are_appended_only_after_the_runs_last(client):
    run, rows = first_run(announce(client)), ["a,1,nan,1\n", "b,1,-inf,1\n", "a,2,3.0,2\n"]
    send_progress(client, run, HEADER + rows[0] + rows[1])
    assert send_progress(client, run, f"{HEADER}b,1,-inf,9\n{rows[2]}", skipped_rows=1).json()[
        "needs_all_rows"
    ]
    assert send_progress(client, run, HEADER + rows[1] + rows[2], skipped_rows=1).json()["points"] == 1
    assert send_progress(client, run, HEADER + "".join(rows)).json()["points"] == 0
    assert series.read(run.id, "a").json_values() == ["NaN", 3.0]


def test_an_imported_snapshot_is_thinned_once_it_is_old(client, tmp_path, monkeypatch):
    spec = tiny_spec("dqn", steps=120, snapshots={"every": 40, "replay": "newest"})
    (folder,) = train_in(tmp_path, spec)
    monkeypatch.setattr(thinning, "MIN_REPLAY_BYTES", 0)
    run = first_run(announce(client, spec))
    send_progress(client, run, (folder.path / "metrics.csv").read_text())
    for number, path in enumerate(folder.snapshots().values(), 1):
        send_snapshot(client, run, path, number)
    assert [snapshot.thinned for snapshot in run.snapshots.all()] == [True, False, False]


def test_each_seed_has_its_own_code_and_a_whole_folder_is_not_replaced_by_a_part(client, user):
    permissions.grant(user, True)
    old, new, whole = (
        client.post("/api/v1/code", {"file": SimpleUploadedFile("code.zip", zipped(files))}).json()["sha256"]
        for files in ({"a.py": "1"}, {"a.py": "22"}, {"a.py": "1", "maze.xml": ""})
    )
    announce(client, seeds=[0, 1])

    def after(seed, code, **fields):
        reply = send_progress(client, Run.objects.get(seed=seed), f"{HEADER}a,1,1,1\n", code=code, **fields)
        experiment = Experiment.objects.get()
        return (
            Run.objects.get(seed=seed).spec["code"],
            experiment.code_id,
            experiment.warnings,
            reply.json()["notes"],
        )

    assert after(0, old) == (old, old, [], [])
    assert after(1, new) == (new, old, [MIXED_CODE], [])
    assert after(0, new) == (new, new, [], [])
    assert after(0, whole, code_is_given=True)[0] == after(0, old)[0] == whole
    assert "Give --code DIR" in after(0, new)[3][0]
