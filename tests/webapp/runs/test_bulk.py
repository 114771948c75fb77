import pytest

from webapp.audit.models import AuditEntry
from webapp.runs import bulk
from webapp.runs.models import BulkAction, Event, Run


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(bulk, "MAX_AT_ONCE", 2)
    monkeypatch.setattr(bulk, "RUNS_PER_BATCH", 2)


def test_many_runs_are_left_to_the_scheduler_and_the_page_shows_how_far_it_is(signed_in, submit, start):
    start(submit(seeds=list(range(6))))
    assert "Deleted 0 of 6 runs so far" in signed_in.post("/chosen/delete", {"all": "1"}, follow=True).text
    assert (Run.objects.count(), AuditEntry.objects.get(action="delete runs").subject) == (6, "6 runs")
    signed_in.post("/bulk-actions/dismiss")
    bulk.advance_all()
    assert "Deleted 5 of 6 runs. 1 left as it was. The run is running." in signed_in.get("/runs").text
    signed_in.post("/trash/undo", {"deleted": BulkAction.objects.get().created.isoformat()})
    bulk.advance_all()
    assert (Run.objects.count(), "Restored 5 of 5 runs." in signed_in.get("/runs").text) == (6, True)
    assert "Restored" not in signed_in.post("/bulk-actions/dismiss", follow=True).text


def test_a_scheduler_that_dies_in_a_batch_loses_and_repeats_nothing(user, submit, monkeypatch):
    submit(seeds=list(range(5)))
    bulk.start(user, "cancel", Run.objects.all())
    cancel, calls = bulk.lifecycle.cancel, []

    def dying(run_id, by):
        calls.append(run_id)
        if len(calls) == 4:
            raise SystemExit
        cancel(run_id, by)

    monkeypatch.setattr(bulk.lifecycle, "cancel", dying)
    with pytest.raises(SystemExit):
        bulk.advance_all()
    assert BulkAction.objects.get().done == Run.objects.filter(state="cancelled").count() == 2
    bulk.advance_all()
    finished = BulkAction.objects.get()
    assert (finished.done, finished.reasons, Event.objects.filter(kind="cancelled").count()) == (5, {}, 5)
