import contextlib
import signal

import psutil
import pytest
from celery import Celery

from tests.rig.api import Listener
from tests.rig.processes import alive, wait_for
from tests.training import tiny_spec


def deliver(stack, run_id, attempt):
    url = stack.backend.redis_url.replace("unix:", "redis+socket:").replace("?db=", "?virtual_host=")
    with Celery(broker=url, fixups=[], set_as_current=False) as celery:
        queue = f"rldeck.worker.{stack.online('main')[0]['id']}"
        celery.send_task("rldeck.run_attempt", (run_id, attempt), queue=queue)


@pytest.mark.slow
def test_a_message_that_comes_twice_or_late_starts_nothing(stack, api, hold, uninterrupted):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=100)
    for attempt in (1, 1, 2):
        deliver(stack, run_id, attempt)
    # The queue is in order, so a later run's end shows that those were handled.
    api.wait(api.submit(tiny_spec()))
    assert len(stack.workers["main"].trainers()) == 1
    hold.release()
    outcome, events = api.outcome(run_id), api.events(run_id)
    deliver(stack, run_id, 1)
    api.wait(api.submit(tiny_spec()))
    assert uninterrupted(hold.spec()) == outcome == api.outcome(run_id)
    assert (api.events(run_id), api.log(run_id).count("Training from")) == (events, 1)


# On the cluster, the chaos test restarts Redis.
@pytest.mark.local
def test_redis_restarted_empty_loses_nothing(stack, api, hold):
    stack.drain("main")
    # The first two take both slots, so the other three wait.
    first, second = api.submit_seeds(hold.spec(seeds=[0, 1]))
    queued = api.submit_seeds(tiny_spec(seeds=[0, 1, 2]))
    listener = Listener(api, first)
    stack.drain("main", False)
    step = api.wait(first, "running", step=1000)["step"]
    stack.backend.redis.end()
    api.wait(first, "running", step=step + 64)
    assert not stack.healthy()
    assert {api.run(run_id)["state"] for run_id in queued} == {"queued"}
    stack.backend.redis.start()
    hold.release()
    assert listener.curves() == api.outcome(first).curves
    for run_id in (first, second, *queued):
        api.wait(run_id)
        assert api.log(run_id).count("Training from") == 1


# The cluster has the frozen worker, the one that is cut off, and those that chaos kills.
@pytest.mark.local
def test_a_killed_worker_takes_its_processes_along_and_another_resumes_its_run(stack, api, hold):
    stack.drain("main")
    doomed = stack.start_worker("doomed", 1)
    spec = hold.spec(evaluation={"episodes": 0})
    run_id = api.submit(spec | {"params": spec["params"] | {"subprocess_envs": True}})
    api.wait(run_id, "running", step=1000)
    descendants = doomed.descendants()
    assert len(descendants) >= 4, "the fork server, the trainer and two environments"
    doomed.end(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, descendants)), "its processes to exit")
    stack.drain("main", False)
    hold.release()
    assert api.outcome(run_id) == api.outcome(api.submit(spec))
    assert api.run(run_id)["worker"] == "main"
    assert any(event.startswith("Worker doomed was lost") for event in api.events(run_id))


def replaced_while_away(stack, hold, uninterrupted, worker, go_away, come_back):
    """Has `worker` vanish until main has taken its run over, and checks that its return changes nothing."""
    api = stack.api
    run_id = api.submit(hold.spec())
    listener = Listener(api, run_id)
    stack.drain(worker.name, False)
    api.wait(run_id, "running", step=1000)
    (trainer,) = worker.trainers()
    go_away()
    stack.drain("main", False)
    api.wait(run_id, "running", attempt=2, step=1500)
    come_back()
    wait_for(lambda: not alive(trainer), "the old trainer to be ended")
    given_up = f"run={run_id} attempt=1: No longer this worker's"
    wait_for(lambda: given_up in worker.log.read_text(), "the worker to give the run up")
    hold.release()

    outcome = api.outcome(run_id)
    assert listener.curves() == outcome.curves
    assert outcome == uninterrupted(hold.spec())
    attempts = [event["data"]["attempt"] for event in listener.events if event["event"] == "points"]
    assert attempts == sorted(attempts)
    assert (api.run(run_id)["attempt"], api.run(run_id)["worker"]) == (2, "main")
    wait_for(lambda: len(stack.backend.stored(run_id)) == len(api.snapshots(run_id)), "its stray files to go")


@pytest.mark.slow
def test_a_frozen_worker_that_thaws_changes_nothing(stack, hold, uninterrupted):
    stack.drain("main")
    worker = stack.start_worker("frozen", 1)
    stack.drain("frozen")

    def freeze():
        with stack.backend.no_write_under_way():
            worker.popen.send_signal(signal.SIGSTOP)

    replaced_while_away(
        stack, hold, uninterrupted, worker, freeze, lambda: worker.popen.send_signal(signal.SIGCONT)
    )


@pytest.mark.slow
@pytest.mark.parametrize("as_slurm_does", [False, True])
def test_sigterm_saves_requeues_and_exits(as_slurm_does, stack, api, hold):
    stack.drain("main")
    worker = stack.start_worker("leaving", 1)
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    descendants = worker.descendants()
    for process in descendants if as_slurm_does else []:
        # One may be a snapshot's writer, which has finished by now.
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    assert worker.end(signal.SIGTERM) == 0
    assert not any("Retry" in event for event in api.events(run_id))
    run = api.run(run_id)
    assert (run["state"], run["step"]) == ("queued", api.snapshots(run_id)[-1]["step"])
    assert not any(map(alive, descendants))
    assert not stack.online("leaving")


@pytest.mark.slow
def test_runs_go_on_without_the_scheduler_and_the_web_server(stack, api, hold, uninterrupted):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    for process in (stack.scheduler, stack.web):
        process.end()
    hold.release()
    wait_for(
        lambda: f"run={run_id} attempt=1: Ended: succeeded" in stack.workers["main"].log.read_text(),
        "the run to end",
    )
    stack.web.start()
    queued_meanwhile = api.submit(tiny_spec())
    stack.scheduler.start()
    api.wait(queued_meanwhile)
    assert api.outcome(run_id) == uninterrupted(hold.spec())


@pytest.mark.slow
def test_a_higher_priority_preempts_and_the_victim_equals_an_uninterrupted_run(
    stack, api, hold, uninterrupted
):
    older, newer = api.submit_seeds(hold.spec(seeds=[0, 1]))
    for run_id in (older, newer):
        api.wait(run_id, "running", step=1000)
    api.wait(api.submit(tiny_spec(priority=1)))
    hold.release()
    assert api.outcome(newer) == uninterrupted(hold.spec(seeds=[1]))
    assert "Pre-empted by a run of higher priority." in api.events(newer)
    assert (api.wait(older)["attempt"], api.run(newer)["attempt"]) == (1, 2)
