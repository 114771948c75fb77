import pytest

from webapp.core.errors import Fenced
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import lifecycle
from webapp.runs.leases import Batch, Lease
from webapp.runs.lifecycle import Outcome
from webapp.runs.models import Run


def ones(count):
    return Points.of(range(count), [1.0] * count, [0] * count)


def test_an_old_attempt_can_write_nothing(run, start):
    old = start(run)
    lifecycle.close_attempt(lifecycle.locked(run.id), Outcome.FAULT, "Lost.")
    for _ in ("while queued", "once replaced"):
        writes = (
            old.claim,
            old.wish,
            lambda: old.write(Batch({"a": ones(1)})),
            lambda: old.close(Outcome.SUCCEEDED, ""),
        )
        for write in writes:
            with pytest.raises(Fenced):
                write()
        if Run.objects.get().state == "queued":
            start(run)
    assert (Run.objects.get().state, series.counts(run.id)) == ("running", {})


def test_only_one_task_claims_an_attempt(run, start):
    start(run).claim()
    with pytest.raises(Fenced):
        Lease(run.id, 1).claim()


def test_a_write_whose_reply_was_lost_is_stored_once(run, start):
    lease, batch = start(run), Batch({"a": ones(3)}, log="x", notes=["y"])
    lease.write(batch)
    lease._writes -= 1
    lease.write(batch)
    assert (series.counts(run.id), run.log.count(), run.events.filter(kind="note").count()) == (
        {"a": 3},
        1,
        1,
    )


def test_resuming_cuts_all_but_system_series_back_to_the_snapshot(run, start, save):
    lease = start(run)
    lease.write(Batch({name: ones(5) for name in ("kept", "later", "system/cpu")}, log="stays"))
    save(lease, run, 16, counts={"kept": 2, "system/cpu": 1})
    lease.write(Batch(progress={"step": 99}))
    lease.close(Outcome.FAULT, "")
    start(run)
    assert series.counts(run.id) == {"kept": 2, "later": 0, "system/cpu": 5}
    assert (Run.objects.get().step, run.log.count()) == (16, 1)
