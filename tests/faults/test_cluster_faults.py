import os
import shutil
import signal
from contextlib import closing

import pytest
import redis

from benchmarks import chaos
from tests.faults.test_fleet_faults import replaced_while_away
from tests.rig.api import Listener
from tests.rig.network import Namespace
from tests.rig.processes import wait_for
from tests.training import tiny_spec

pytestmark = pytest.mark.cluster


def test_training_goes_on_through_a_database_crash(stack, api, hold, uninterrupted):
    stack.drain("main")
    run_id = api.submit(hold.spec())
    listener = Listener(api, run_id)
    stack.drain("main", False)
    api.wait(run_id, "running", step=1000)
    stack.backend.stop_postgres()
    hold.release()
    wait_for(lambda: not stack.workers["main"].trainers(), "the trainer to finish with no database")
    stack.backend.start_postgres()

    outcome = api.outcome(run_id)
    assert outcome == uninterrupted(hold.spec())
    assert listener.curves() == outcome.curves
    assert (api.run(run_id)["attempt"], len(api.snapshots(run_id))) == (1, 12)


def test_snapshots_wait_for_storage_that_is_frozen(stack, api, hold):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    stack.backend.seaweed.popen.send_signal(signal.SIGSTOP)
    try:
        hold.release()
        api.wait(run_id, "running", step=4800)
    finally:
        stack.backend.seaweed.popen.send_signal(signal.SIGCONT)
    assert (api.wait(run_id)["attempt"], len(api.snapshots(run_id))) == (1, 12)


@pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2")
def test_a_worker_that_is_cut_off_and_comes_back_changes_nothing(stack, hold, uninterrupted):
    stack.drain("main")
    with closing(Namespace(stack.backend.ports.values())) as namespace:
        worker = stack.start_worker("remote", 1, namespace.prefix, **namespace.variables(stack.backend))
        stack.drain("remote")
        replaced_while_away(stack, hold, uninterrupted, worker, namespace.cut, namespace.reconnect)
        stack.drain("main")
        assert stack.api.wait(stack.api.submit(tiny_spec()))["worker"] == "remote"
        worker.end(signal.SIGTERM)


def test_redis_needs_its_password_and_the_worker_shares_no_folder(stack, api):
    with (
        redis.Redis("127.0.0.1", stack.backend.ports["redis"]) as client,
        pytest.raises(redis.AuthenticationError),
    ):
        client.ping()
    run_id = api.wait(api.submit(tiny_spec()))["id"]
    assert stack.backend.stored(run_id) == [f"runs/{run_id}/attempt-1/step-160.zip"]
    assert not list(stack.folder.glob("data-*/snapshots"))


@pytest.mark.timeout(1800)
def test_a_short_spell_of_chaos():
    report = chaos.run(runs=6, faults=14, seed=0)
    assert report.problems == []
    assert set(report.faults) == set(chaos.FAULTS)
    assert report.attempts > 6
