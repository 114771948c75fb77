"""Runs that pass through several of Slurm's jobs, against their twins."""

import re

import psutil
import pytest

from tests.rig.processes import wait_for

pytestmark = pytest.mark.slurm

SEEDS = [0, 1, 2]


@pytest.fixture
def twins(stack, api):
    """Gives the outcomes of unbroken runs of a spec, on the rig's own worker."""

    def twins(spec):
        stack.drain("main", False)
        outcomes = [api.outcome(run_id) for run_id in api.submit_seeds(spec | {"env_args": {}})]
        stack.drain("main")
        return outcomes

    return twins


def jobs_of(api, run_id):
    return set(re.findall(r"placed on jobs\d+-(\d+)", " ".join(api.events(run_id))))


def next_job(api, runs, login, hold, earlier=()):
    """Waits until a new job has taken each run beyond another snapshot, and gives its id."""
    saved = {run_id: max([0, *(file["step"] for file in api.snapshots(run_id))]) for run_id in runs}
    # A resume replays up to a few thousand steps, which `hold` counts too.
    hold.after(min(max(saved.values()), 3500) + 600)

    def progress():
        now = [api.run(run_id) for run_id in runs]
        assert {run["state"] for run in now} <= {"queued", "running"}, now
        jobs = {str(run["worker"]).removeprefix(f"{login.name}-") for run in now}
        there = all(run["state"] == "running" and run["step"] > saved[run["id"]] + 450 for run in now)
        return there and len(jobs) == 1 and (job_id := jobs.pop()) not in earlier and job_id

    return wait_for(progress, "the next job")


def test_runs_go_on_exactly_after_the_warning_signal_and_a_kill(login, slurm, stack, api, hold, twins):
    expected = twins(spec := hold.spec(steps=12000, seeds=SEEDS))
    runs = api.submit_seeds(spec)
    options = ["--max-jobs=1", "--slots=3", "--idle-seconds=8", "--", "--time=600", "--mem=3G"]
    login.start(*options, "--export=PYTHONPATH,RLDECK_PLUGINS,RLDECK_CACHE")

    warned = next_job(api, runs, login, hold)
    (worker,) = wait_for(lambda: stack.online(f"{login.name}-{warned}"), "its heartbeat")
    assert (worker["inventory"]["cpus"], worker["inventory"]["memory"]) == (1, 3 * 2**30)
    assert 500 * 60 < worker["inventory"]["time_limit"] <= 600 * 60
    commands = [" ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])]
    assert [login.token in command for command in commands if f"={worker['name']}" in command] == [False]
    slurm.run("scancel", "--batch", "--signal=USR1", warned)
    wait_for(lambda: login.jobs()[warned] == "COMPLETED", "the worker to drain")

    killed = next_job(api, runs, login, hold, [warned])
    # Without --batch, Slurm takes this for a plain scancel, and sends SIGTERM first.
    slurm.run("scancel", "--batch", "--signal=KILL", killed)
    wait_for(lambda: killed not in login.jobs("RUNNING"), "the job to die")
    hold.release()

    assert [api.outcome(run_id) for run_id in runs] == expected
    for run_id in runs:
        assert api.run(run_id)["resume"] == "exact"
        assert jobs_of(api, run_id) > {warned, killed}
        assert any("Retry" in event for event in api.events(run_id))
    wait_for(lambda: not login.jobs("PENDING,RUNNING"), "the idle worker to exit")


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_runs_go_on_exactly_through_jobs_of_one_minute(login, slurm, api, hold, twins):
    expected = twins(spec := hold.spec(steps=20000, seeds=SEEDS))
    runs = api.submit_seeds(spec)
    # Slurm may send its warning a minute early, which here would be at once.
    login.start("--max-jobs=1", "--slots=3", "--idle-seconds=5", "--", "--time=1", "--signal=USR1@0")

    timed_out = []
    for _ in range(2):
        timed_out.append(next_job(api, runs, login, hold, timed_out))
        wait_for(lambda: login.jobs()[timed_out[-1]] == "COMPLETED", "the time limit")
        assert "its time limit is near" in login.output(timed_out[-1])
    killed = next_job(api, runs, login, hold, timed_out)
    slurm.run("scancel", "-s", "KILL", killed)
    wait_for(lambda: login.jobs()[killed] == "CANCELLED", "the job to end")
    next_job(api, runs, login, hold, [*timed_out, killed])
    hold.release()

    assert [api.outcome(run_id) for run_id in runs] == expected
    for run_id in runs:
        assert api.run(run_id)["resume"] == "exact"
        assert len(jobs_of(api, run_id)) >= 4
        # Even the cancelled job had time to save.
        assert not any("Retry" in event for event in api.events(run_id))


@pytest.mark.full
def test_slurm_itself_warns_a_job_that_inherits_nothing(login, api, hold, twins):
    (expected,) = twins(spec := hold.spec() | {"env": "CartPole-v1", "env_args": {}})
    # The warning comes after 30 to 60 s, and long before the worker would stop by itself.
    login.start("--idle-seconds=600", "--", "--export=NONE", "--time=60", "--signal=USR1@3540")
    assert api.outcome(api.submit(spec)) == expected
    job_id = next(iter(login.jobs()))
    wait_for(lambda: login.jobs()[job_id] == "COMPLETED", "the warning")
    assert "Exiting, as" not in login.output(job_id)
