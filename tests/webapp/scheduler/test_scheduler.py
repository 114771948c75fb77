import time
from datetime import timedelta

import pytest
import redis
from django.utils import timezone

from webapp.core import broker, release
from webapp.runs.models import Run
from webapp.scheduler.scheduler import Scheduler
from webapp.worker_backend.server import DirectServer
from webapp.worker_interface.payloads import AttemptResult, Outcome
from webapp.workers.inventory import Usage
from webapp.workers.models import Worker


@pytest.fixture
def scheduler():
    """One that has been running for a while."""
    scheduler = Scheduler()
    scheduler._watching_since = time.monotonic() - 3600
    return scheduler


def after_pass(scheduler, run):
    scheduler._last_pass = timezone.now().timestamp()
    scheduler.run_pass()
    run.refresh_from_db()
    return run.state, run.attempt


def silence(model, seconds):
    model.objects.update(heartbeat=timezone.now() - timedelta(seconds=seconds))


def test_a_silent_attempt_is_placed_again_within_half_a_minute(scheduler, run, start):
    start(run)
    assert after_pass(scheduler, run) == ("running", 1)
    silence(Run, 25)
    assert after_pass(scheduler, run) == ("running", 2)
    assert run.faults == 1


def test_a_lost_run_does_not_go_back_to_a_worker_that_is_nearly_lost(scheduler, run, start):
    start(run)
    silence(Run, 16)
    silence(Worker, 14)
    assert after_pass(scheduler, run) == ("queued", 1)


def test_after_an_outage_workers_get_time_to_send_a_heartbeat(scheduler, run, start):
    start(run)
    after_pass(scheduler, run)
    silence(Run, 600)
    scheduler._last_pass -= 600
    scheduler.run_pass()
    assert after_pass(scheduler, run) == ("running", 1)


def test_a_first_pass_that_comes_late_gives_workers_time_too(scheduler, run, start):
    start(run)
    silence(Run, 600)
    scheduler.run_pass()
    assert after_pass(scheduler, run) == ("running", 1)


@pytest.mark.parametrize("step", [-3600, 2 * 86_400])
def test_a_step_of_the_clock_loses_no_run_and_forgets_no_worker(scheduler, run, start, step):
    start(run)
    after_pass(scheduler, run)
    silence(Run, step)
    silence(Worker, step)
    scheduler._last_pass -= step
    scheduler.run_pass()
    assert (after_pass(scheduler, run), Worker.objects.count()) == (("running", 1), 1)


def test_heartbeats_from_before_the_clock_went_back_are_lost(scheduler, run, start):
    start(run)
    silence(Run, -3600)
    silence(Worker, -3600)
    assert not Worker.objects.online()
    assert after_pass(scheduler, run) == ("queued", 1)


def test_a_backoff_from_before_the_clock_went_back_is_over(scheduler, run, worker):
    Run.objects.update(not_before=timezone.now() + timedelta(hours=1))
    assert after_pass(scheduler, run) == ("running", 1)


def test_a_run_that_its_worker_never_claimed_goes_back_without_blame(scheduler, run, worker):
    assert after_pass(scheduler, run) == ("running", 1)
    silence(Worker, 25)
    assert after_pass(scheduler, run) == ("queued", 1)
    assert (run.faults, run.reason.startswith("No worker is online")) == (0, True)


def test_a_retry_waits_out_its_backoff(scheduler, run, start, settings):
    settings.BACKOFF_SECONDS = 60
    for _ in range(2):
        start(run).finish_attempt(AttemptResult(outcome=Outcome.FAULT, message="Killed."))
    assert (after_pass(scheduler, run), run.reason) == (("queued", 2), "Killed. Retry 2 of 8 in 60 s.")
    Run.objects.update(not_before=timezone.now() - timedelta(seconds=1))
    assert after_pass(scheduler, run) == ("running", 3)


def test_a_worker_that_cannot_reach_redis_gets_nothing(scheduler, run, worker):
    Worker.objects.update(usage={"redis_reachable": False})
    assert (after_pass(scheduler, run), "cannot reach Redis" in run.reason) == (("queued", 0), True)


def test_a_worker_of_another_release_gets_no_runs_and_both_are_named(client, worker, run):
    Worker.objects.update(release="0.0.9+abcdef")
    Scheduler().run_pass()
    run.refresh_from_db()
    reason = f"Worker one has rldeck 0.0.9+abcdef and the server has {release.name()}, so it gets no runs."
    assert (run.state, run.reason) == ("queued", reason)
    assert client.get("/api/v1/workers").json()["items"][0]["release_mismatch"] == reason
    assert reason in client.get("/workers").text


def test_a_heartbeat_says_when_redis_cannot_be_reached(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(
        broker, "client", lambda: redis.Redis(unix_socket_path=str(tmp_path / "none"), retry=None)
    )
    DirectServer().report_usage(worker.id, Usage())
    assert Worker.objects.get().usage["redis_reachable"] is False
