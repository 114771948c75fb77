import pytest

from tests.webapp.series import batch_of
from webapp.core.errors import LeaseLost
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import lifecycle
from webapp.runs.models import Run
from webapp.worker_interface.payloads import AttemptResult, Outcome, RunProgress, WriteBatch
from worker.job_client import JobClient


def ones(count):
    return Points.of(range(count), [1.0] * count, [0] * count)


def test_an_old_attempt_can_write_nothing(run, start):
    old = start(run)
    lifecycle.close_attempt(lifecycle.locked(run.id), Outcome.FAULT, "Lost.")
    for _ in ("while queued", "once replaced"):
        writes = (
            lambda: old.call(old.server.claim_run),
            lambda: old.call(old.server.renew),
            lambda: old.call(old.server.requested_action),
            lambda: old.call(old.server.begin_attempt, None, {}),
            lambda: old.write(batch_of({"a": ones(1)})),
            lambda: old.finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED)),
        )
        for write in writes:
            with pytest.raises(LeaseLost):
                write()
        if Run.objects.get().state == "queued":
            start(run)
    assert (Run.objects.get().state, series.counts(run.id)) == ("running", {})


def test_only_one_task_claims_an_attempt(run, start):
    first = start(run)
    first.call(first.server.claim_run)
    second = JobClient(first.server, "run", run.id, 1)
    with pytest.raises(LeaseLost):
        second.call(second.server.claim_run)


def test_a_write_whose_reply_was_lost_is_stored_once(run, start):
    job, batch = start(run), batch_of({"a": ones(3)}, log="x", notes=["y"])
    for _ in range(2):
        job.call(job.server.write, 0, batch)
    assert (series.counts(run.id), run.log.count(), run.events.filter(kind="note").count()) == (
        {"a": 3},
        1,
        1,
    )


def test_resuming_cuts_all_but_system_series_back_to_the_snapshot(run, start, save):
    job = start(run)
    job.write(batch_of({name: ones(5) for name in ("kept", "later", "system/cpu")}, log="stays"))
    save(job, run, 16, counts={"kept": 2, "system/cpu": 1})
    job.write(WriteBatch(progress=RunProgress(step=99)))
    job.finish_attempt(AttemptResult(outcome=Outcome.FAULT))
    start(run)
    assert series.counts(run.id) == {"kept": 2, "later": 0, "system/cpu": 5}
    assert (Run.objects.get().step, run.log.count()) == (16, 1)
