import pytest

from tests.training import known_params
from webapp.core.errors import Conflict
from webapp.core.models import PendingDeletion
from webapp.runs import lifecycle, retention, trash
from webapp.runs.models import Run, Snapshot
from webapp.scheduler import queue
from webapp.worker_interface.payloads import AttemptResult, Outcome


def state(run):
    run.refresh_from_db()
    return run.state


@pytest.mark.parametrize(
    ("before", "afters"),
    [
        ("queued", ("paused", "cancelled", None)),
        ("running", ("running", "running", None)),
        ("paused", (None, "cancelled", "queued")),
        ("cancelled", (None, None, "queued")),
        ("failed", (None, None, "queued")),
        ("succeeded", (None, None, None)),
    ],
)
def test_what_each_state_allows(client, run, before, afters):
    for action, after in zip(("pause", "cancel", "resume"), afters, strict=True):
        Run.objects.update(state=before, requested_action="")
        reply = client.generic("POST", f"/api/v1/runs/{run.id}/{action}")
        assert (reply.status_code, state(run)) == ((200, after) if after else (409, before)), action


@pytest.mark.parametrize(
    ("requested_action", "outcome", "after"),
    [
        (None, Outcome.STOPPED, "queued"),
        (None, Outcome.FAULT, "queued"),
        (lifecycle.pause, Outcome.FAULT, "paused"),
        (lifecycle.cancel, Outcome.STOPPED, "cancelled"),
        (lifecycle.pause, Outcome.SUCCEEDED, "succeeded"),
        (lifecycle.pause, Outcome.FAILED, "failed"),
    ],
)
def test_where_an_attempts_end_leaves_the_run(run, start, requested_action, outcome, after):
    job = start(run)
    if requested_action:
        requested_action(run.id, "someone")
        lifecycle.ask_to_requeue(run.id, "A user's request stands.")
    job.finish_attempt(AttemptResult(outcome=outcome, message="Why."))
    assert (state(run), run.requested_action) == (after, "")
    assert [event.kind for event in run.events.all()] == ["queued", "running", after]


def test_retries_back_off_and_are_bounded_by_faults_with_no_snapshot_between(run, start, save, settings):
    settings.MAX_RETRIES = 3
    for attempt in range(6):
        job = start(run)
        if attempt == 2:
            save(job, run, 10)
        job.finish_attempt(AttemptResult(outcome=Outcome.FAULT, message="Killed."))
    messages = [
        event.message.removeprefix("Killed. ") for event in run.events.all() if "Killed" in event.message
    ]
    assert messages[:5] == ["Retry 1 of 3.", "Retry 2 of 3 in 1 s."] * 2 + ["Retry 3 of 3 in 3 s."]
    assert (state(run), "4 faults in a row" in run.error) == ("failed", True)


def test_a_running_run_shows_its_requested_action_and_a_pause_cannot_undo_a_cancel(client, run, start):
    start(run)
    replies = [
        client.generic("POST", f"/api/v1/runs/{run.id}/{action}") for action in ("pause", "cancel", "pause")
    ]
    assert [reply.json().get("requested_action", reply.status_code) for reply in replies] == [
        "pause",
        "cancel",
        409,
    ]


@pytest.mark.parametrize(
    ("policy", "while_running", "at_the_end"),
    [
        ({"keep": "all"}, [1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 5, 6, 7]),
        ({"keep": "last"}, [2, 6, 7], [2, 7]),
        ({"keep": 3}, [2, 3, 6, 7], [2, 3, 6, 7]),
        ({"keep": "none"}, [2, 6, 7], [2]),
        ({"keep": "none", "keep_best": False}, [6, 7], []),
    ],
)
def test_which_snapshots_stay(submit, start, save, policy, while_running, at_the_end):
    run = submit(snapshots=policy)
    job = start(run)
    for step in range(1, 8):
        save(job, run, step, eval_return=-abs(step - 2))
    assert [snapshot.step for snapshot in run.snapshots.all()] == while_running
    job.finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED))
    assert [snapshot.step for snapshot in run.snapshots.all()] == at_the_end
    assert PendingDeletion.objects.exclude(path__endswith="/").count() == 7 - len(at_the_end)


def test_pinned_and_forked_snapshots_stay_and_a_run_without_its_last_is_not_extended(
    client, submit, start, save
):
    run = submit(snapshots={"keep": "none"})
    job = start(run)
    pinned, forked = save(job, run, 1), save(job, run, 2)
    client.patch(f"/api/v1/snapshots/{pinned.id}", {"pinned": True}, "application/json")
    assert client.post(f"/api/v1/snapshots/{forked.id}/fork", {}, "application/json").status_code == 201
    newest = save(job, run, 160)
    with pytest.raises(Conflict, match="two newest"):
        retention.delete_snapshot(newest)
    with pytest.raises(Conflict, match="running"):
        trash.delete(run.id, "someone")
    job.finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED))
    assert list(Snapshot.objects.all()) == [pinned, forked]
    with pytest.raises(Conflict, match="pinned"):
        trash.delete(run.id, "someone")
    with pytest.raises(Conflict, match="was not kept"):
        lifecycle.resume(run.id, "someone", 999)


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [("dqn", "CartPole-v1"), ("pearl", "rldeck/PointNavigation-v0"), ("ppo", "CartPole-v1")],
)
@pytest.mark.parametrize("steps", [5000, 10**9])
def test_an_extended_run_asks_for_the_memory_of_one_submitted_that_long(submit, algorithm, env, steps):
    spec = {"algorithm": algorithm, "env": env, "params": known_params(algorithm, {"buffer_size": 10**6})}
    short, long = submit(**spec), submit(**spec, steps=steps)
    lifecycle.pause(short.id, "someone")
    lifecycle.resume(short.id, "someone", steps)
    asked = {job.id: job.needs.memory for job, _ in queue.jobs(queue.waiting())}
    assert asked[short.id] == asked[long.id] == long.experiment.needs["memory"]


def test_an_extension_past_the_memory_limit_is_refused_and_changes_nothing(client, submit):
    run = submit(
        algorithm="dqn",
        env="rldeck/BitFlipping-v0",
        env_args={"n_bits": 1000},
        frame_stack=4,
        params={"buffer_size": 10**8, "replay": "uniform"},
    )
    lifecycle.pause(run.id, "someone")
    reply = client.post(f"/api/v1/runs/{run.id}/resume", {"steps": 10**9}, content_type="application/json")
    assert reply.status_code == 422
    assert "over the limit of 256 GB" in reply.text
    assert (state(run), run.steps) == ("paused", 160)
