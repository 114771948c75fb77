import time
from contextlib import closing

import pytest

from rldeck.commands.options import parse_duration
from rldeck.errors import CommandError
from tests.training import tiny_spec
from webapp.accounts.models import User
from webapp.runs import launch, lifecycle
from webapp.worker_backend.server import DirectServer
from webapp.workers.models import Worker
from worker.context import Timeouts, WorkerContext
from worker.fork_client import ForkClient
from worker.supervisor import supervise
from worker.time_limit import EXIT_SECONDS, SaveEstimate, TimeLimit

MB = 2**20


def test_the_time_to_save_follows_the_measured_size_and_speed():
    estimate = SaveEstimate(snapshot_bytes=500 * MB, seconds_left=3600)
    assert estimate.seconds == 10 + 2 * 50
    estimate.record_memory(900 * MB)
    estimate.record_save(600 * MB, seconds=6)
    assert estimate.seconds == 10 + 2 * 6
    estimate.record_memory(1300 * MB)
    assert estimate.seconds == 10 + 2 * (6 + 4)
    for at in (100, 107, 109):
        estimate.record_step(at)
    assert estimate.seconds == 10 + 7 + 2 * (6 + 4)


def test_an_attempt_trains_for_half_its_time_whatever_its_snapshots_size():
    assert SaveEstimate(snapshot_bytes=50_000 * MB, seconds_left=3600).seconds == 1800


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("90", 90),
        ("90s", 90),
        ("15m", 900),
        ("15 min", 900),
        ("1.5H", 5400),
        ("1h30m", 5400),
        ("2d", 172_800),
        ("4:00:30", 14_430),
        ("1-02:00:00", 93_600),
    ],
)
def test_a_time_limit_as_people_type_it(typed, seconds):
    assert parse_duration(typed, "--time-limit") == seconds


@pytest.mark.parametrize("typed", ["", "4:00", "1h30", "-5", "soon", "inf"])
def test_an_ambiguous_time_limit_is_refused(typed):
    with pytest.raises(CommandError, match="--time-limit must look like"):
        parse_duration(typed, "--time-limit")


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_near_the_limit_a_run_saves_and_is_requeued_with_no_retry_used(tmp_path):
    limit = TimeLimit(3600)

    class Server(DirectServer):
        def write(self, lease, sequence, batch):
            if batch.progress and batch.progress.step and not limit.stopped_a_run:
                limit._ends = time.monotonic() + EXIT_SECONDS
            super().write(lease, sequence, batch)

    run = launch.submit(User.objects.create_user("researcher"), tiny_spec(steps=10**8)).runs.get()
    lifecycle.open_attempts({run.id: (Worker.objects.create(name="one", slots=1, inventory={}), "")})
    with closing(ForkClient([])) as fork_client:
        context = WorkerContext(
            "one", Server(), Timeouts(15, 600, 120), tmp_path, fork_client, time_limit=limit
        )
        supervise(context, run.id, 1)
    run.refresh_from_db()
    assert (run.state, run.faults, run.events.last().message) == (
        "queued",
        0,
        "Worker one is near its time limit.",
    )
    assert run.snapshots.last().step == run.step > 0
    limit._ends += 3600
    assert not limit.takes_runs
