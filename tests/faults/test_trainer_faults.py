import csv
import io
import random
import signal
import time
from pathlib import Path

import pytest

from tests.e2e.test_main_job import CURVE
from tests.rig.api import Listener
from tests.rig.browsing import until
from tests.rig.processes import alive, wait_for
from tests.training import tiny_spec

KILLS = 20


@pytest.mark.slow
def test_twenty_kills_leave_one_point_per_episode_everywhere(stack, api, page, hold):
    # Each attempt gets 300 steps, and with a snapshot in every iteration much of that time is saving.
    hold.after(300)
    spec = hold.spec("dqn", steps=9000, snapshots={"every": 16, "keep": "last"})
    stack.drain("main")
    run_id = api.submit(spec)
    page.goto(f"{stack.url}/runs/{run_id}")
    listener, rng, worker = Listener(api, run_id), random.Random(0), stack.workers["main"]
    scratch = stack.backend.data_folder("main") / "scratch"
    stack.drain("main", False)
    killed_saving = 0
    for kill in range(KILLS):
        (trainer,) = wait_for(worker.trainers, "a trainer")
        if kill % 4 == 3:
            killed_saving += freeze_during_a_save(trainer, scratch)
        else:
            time.sleep(rng.uniform(0, 0.6))
        trainer.kill()
        wait_for(lambda: not alive(trainer), "it to die")  # noqa: B023
    hold.release()

    outcome = api.outcome(run_id)
    assert (api.run(run_id)["attempt"], killed_saving) == (KILLS + 1, 5)
    assert outcome == api.outcome(api.submit(spec | {"snapshots": {"every": 0}}))
    assert listener.curves() == outcome.curves
    steps, returns = outcome.curves["episode/return"]
    exported = csv.DictReader(
        io.StringIO(api.http.get(f"/runs/{run_id}/metrics.csv?name=episode/return").text)
    )
    assert [int(row["step"]) for row in exported] == steps
    until(page, f"expected => String([{CURVE}?.x, {CURVE}?.y]) === String(expected)", arg=[steps, returns])
    wait_for(lambda: len(stack.backend.stored(run_id)) == len(api.snapshots(run_id)), "stray files to go")


def freeze_during_a_save(trainer, scratch):
    while True:
        if unfinished := list(scratch.glob("*/*/.*.partial")):
            trainer.suspend()
            wait_for(lambda: trainer.status() == "stopped", "it to freeze")
            if unfinished[0].exists():
                return True
            trainer.resume()


@pytest.mark.parametrize(
    ("fault", "cause", "in_log"),
    [
        ("raise", "ValueError: the <b>pole</b> snapped", "in misbehave"),
        ("segfault", "The trainer crashed with SIGSEGV", "in misbehave"),
        ("exit", "exited with code 0 before it had finished", "Training from step 0"),
        ("hard-exit", "exited with code 0 before it had finished", "Training from step 0"),
        ("memory", "asked for more memory than the machine has", "MemoryError"),
        (
            "inf",
            "Step 2 of an episode gave the reward inf",
            "Training from step 0",
        ),
    ],
)
def test_a_trainer_that_goes_wrong_fails_its_run_once_with_the_cause(api, fault, cause, in_log):
    run_id = api.submit(tiny_spec(env="Faulty-v0", env_args={"fault": fault, "at": 50}))
    run = api.wait(run_id, "failed")
    assert (cause in run["error"], run["attempt"]) == (True, 1), run["error"]
    assert cause.replace("<", "&lt;").replace(">", "&gt;") in api.http.get(f"{api.url}/runs/{run_id}").text
    assert in_log in api.log(run_id)


def paused(api, hold):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    api.post(f"/runs/{run_id}/pause")
    api.wait(run_id, "paused")
    hold.release()
    return run_id, api.snapshots(run_id)


def truncate(stack, run_id, snapshot):
    key = f"runs/{run_id}/attempt-1/step-{snapshot['step']}.zip"
    stack.backend.overwrite(key, stack.api.download(snapshot)[:1000])
    return key


@pytest.mark.slow
def test_a_damaged_snapshot_falls_back_to_the_one_before_and_says_so(stack, api, hold, uninterrupted):
    run_id, snapshots = paused(api, hold)
    key = truncate(stack, run_id, snapshots[-1])
    api.post(f"/runs/{run_id}/resume")
    assert api.outcome(run_id) == uninterrupted(hold.spec())
    note = (
        f"The snapshot file {key} is damaged: its SHA-256 has changed. Falling back to the snapshot at step"
    )
    assert f"{note} {snapshots[-2]['step']:,}." in api.events(run_id)


def test_with_every_snapshot_damaged_it_fails_before_step_one_and_loses_nothing(stack, api, hold):
    run_id, snapshots = paused(api, hold)
    curves, kept = api.curves(run_id), api.download(snapshots[-1])
    keys = [truncate(stack, run_id, snapshot) for snapshot in snapshots]
    api.post(f"/runs/{run_id}/resume")
    assert keys[-1] in api.wait(run_id, "failed")["error"]
    assert (api.curves(run_id), api.snapshots(run_id)) == (curves, snapshots)

    assert api.http.post("/snapshots", files={"file": kept}).json()["id"] == snapshots[-1]["id"]
    api.post(f"/runs/{run_id}/resume")
    assert api.wait(run_id)["resume"] == "exact"


@pytest.mark.local
def test_a_kill_before_any_snapshot_starts_again_and_says_so(stack, api, hold):
    spec = hold.spec(snapshots={"every": 0})
    run_id = api.submit(spec)
    api.wait(run_id, "running", step=1000)
    stack.workers["main"].trainers()[0].kill()
    hold.release()
    assert api.outcome(run_id) == api.outcome(api.submit(spec))
    assert "There is no snapshot yet, so it starts again from step 0." in api.events(run_id)


@pytest.mark.slow
def test_a_hung_trainer_is_restarted_a_bounded_number_of_times(stack, api):
    stack.drain("main")
    stack.start_worker(
        "strict", 1, RLDECK_HANG_SECONDS="3", RLDECK_MAX_RETRIES="1", RLDECK_BACKOFF_SECONDS="1"
    )
    run_id = api.submit(tiny_spec(env="Faulty-v0", env_args={"fault": "hang", "at": 20}))
    run = api.wait(run_id, "failed")
    assert run["error"].startswith(
        "The trainer hung: it made no progress for 3 s. That makes 2 faults in a row"
    )
    assert run["attempt"] == 2
    assert "in misbehave" in api.log(run_id)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.local
def test_a_full_disk_during_a_save_is_named_and_the_run_goes_on(stack, api, hold, uninterrupted):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    # A worker that another test killed may have left a folder too.
    folders = filter(Path.is_dir, (stack.backend.data_folder("main") / "scratch").glob("worker-*/*"))
    folder = max(folders, key=lambda path: path.stat().st_mtime)
    (folder / ".step-4000.zip.partial").symlink_to("/dev/full")
    hold.release()
    assert api.outcome(run_id) == uninterrupted(hold.spec())
    assert "The worker's disk is full. Retry 1 of 30." in api.events(run_id)
    assert "Training from step 3,600" in api.log(run_id)


def test_a_time_limit_stops_the_run_with_a_snapshot(api, hold):
    run_id = api.submit(hold.spec(resources={"hours": 0.0005}))
    run = api.wait(run_id, "failed")
    assert run["error"].startswith("The run reached its time limit of 0.0005 h.")
    assert api.snapshots(run_id)[-1]["step"] == run["step"]


@pytest.mark.slow
def test_a_killed_fork_server_costs_no_run(stack, api, hold, uninterrupted):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    (trainer,) = stack.workers["main"].trainers()
    trainer.parent().send_signal(signal.SIGKILL)
    hold.release()
    assert api.outcome(run_id) == uninterrupted(hold.spec())
    assert api.run(run_id)["attempt"] == 1
    assert api.wait(api.submit(tiny_spec()))["attempt"] == 1
