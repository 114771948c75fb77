from datetime import timedelta

import pytest
from django.utils import timezone

from tests.webapp.series import batch_of
from webapp.core.models import PendingDeletion
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import trash
from webapp.runs.models import Experiment, Run, Snapshot
from webapp.worker_interface.payloads import AttemptResult, Outcome


@pytest.fixture
def snapshot(run, start, save):
    job = start(run)
    job.write(batch_of({"a": Points.of([1], [2], [0])}))
    saved = save(job, run, 16, counts={"a": 1})
    job.finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="It broke."))
    return saved


def test_a_deleted_run_is_hidden_everywhere_and_comes_back_whole(client, run, snapshot):
    paths = [f"/api/v1/runs/{run.id}{part}" for part in ("", "/metrics?name=a", "/snapshots")]
    paths += [f"/api/v1/snapshots/{snapshot.id}", f"/api/v1/experiments/{run.experiment_id}"]
    before = [client.get(path).json() for path in paths]
    assert client.delete(paths[0]).status_code == 204
    pages = [f"/runs/{run.id}", f"/experiments/{run.experiment_id}", f"/snapshots/{snapshot.id}/fork"]
    assert {client.get(path).status_code for path in paths + pages} == {404}
    assert [client.get(f"/api/v1/{name}").json()["count"] for name in ("runs", "experiments", "trash")] == [
        0,
        0,
        1,
    ]
    assert client.post(f"{paths[0]}/restore").status_code == 200
    assert [client.get(path).json() for path in paths] == before


def test_a_deleted_run_goes_for_good_after_a_week_and_not_before(run, snapshot):
    trash.delete(run.id, "someone", timezone.now() - timedelta(days=6, hours=23))
    trash.purge_expired()
    assert Run.with_trash.exists()
    Run.with_trash.update(deleted=timezone.now() - timedelta(days=7, minutes=1))
    trash.purge_expired()
    assert not any(rows.exists() for rows in (Run.with_trash, Snapshot.objects, Experiment.objects))
    assert PendingDeletion.objects.filter(path=snapshot.key).exists()


def test_a_fork_keeps_its_start_when_its_parent_goes_even_from_the_trash(client, run, snapshot):
    fork_id = client.post(f"/api/v1/snapshots/{snapshot.id}/fork", {}, "application/json").json()["runs"][0][
        "id"
    ]
    for run_id in (fork_id, run.id):
        trash.delete(run_id, "someone")
    trash.purge(run.id)
    trash.restore(fork_id, "someone")
    fork = Run.objects.get()
    assert (fork.state, fork.origin.key, series.counts(fork_id)) == ("paused", snapshot.key, {"a": 1})
    assert not PendingDeletion.objects.filter(path=snapshot.key).exists()
    assert client.get(f"/runs/{fork_id}").status_code == 200


def test_only_what_is_in_the_trash_can_be_purged(client, run):
    assert client.delete(f"/api/v1/trash/{run.id}").status_code == 404
    assert Run.objects.exists()
