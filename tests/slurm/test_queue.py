"""What `rldeck slurm` submits and cancels. Few of these jobs ever start."""

import os
import re
import signal
import stat
from datetime import datetime

import pytest

from rldeck.slurm.client import SlurmClient
from tests.rig.processes import TIMEOUT_SECONDS, free_port, wait_for
from tests.training import tiny_spec

pytestmark = pytest.mark.slurm

PENDING, CANCELLED = "PENDING", "CANCELLED"


def says(process, words):
    def said():
        running, found = process.running, words in process.log.read_text()
        assert found or running, "It has exited."
        return found

    return wait_for(said, repr(words))


def refuses(process, words):
    return process.popen.wait(TIMEOUT_SECONDS) == 1 and words in process.log.read_text()


def test_the_queue_follows_the_waiting_runs_through_a_kill_and_an_outage(login, slurm, api):
    slurm.set_partition("DOWN")
    unrelated = slurm.run("sbatch", "--parsable", f"--job-name={login.name}", "--wrap=true")
    runs = api.submit_seeds(tiny_spec(seeds=list(range(7))))
    # These variables would hide the jobs from a plain squeue and scancel.
    first = login.start("--max-jobs=3", "--", "-c", "2", SQUEUE_PARTITION="other", SCANCEL_NAME="other")
    _, oldest, *_ = login.wait_for_jobs(*[PENDING] * 4)
    reason = f"Waiting for Slurm job {oldest}, which is pending (PartitionDown)."
    wait_for(lambda: api.run(runs[0])["reason"] == reason, "the run's reason")

    assert refuses(login.start(), f"as process {first.popen.pid} on")
    first.end(signal.SIGKILL)
    login.offline = True
    second = login.start("--max-jobs=9", "--", "-c", "2", SQUEUE_PARTITION="other", SCANCEL_NAME="other")
    login.wait_for_polls()
    assert len(login.jobs()) == 4
    login.offline = False
    # Seven runs fill four jobs of two CPUs.
    login.wait_for_jobs(*[PENDING] * 5)

    for run_id in runs[2:]:
        api.post(f"/runs/{run_id}/cancel")
    login.wait_for_jobs(PENDING, PENDING, *[CANCELLED] * 3)
    login.wait_for_polls()
    assert second.end(signal.SIGTERM) == 0
    assert list(login.jobs(PENDING)) == [unrelated, oldest]
    assert "No job is submitted" not in second.log.read_text()

    login.start("--", "--mem=3G")
    login.wait_for_jobs(PENDING, *[CANCELLED] * 4, PENDING, PENDING)


def test_the_token_is_only_in_a_private_file(login, slurm, api):
    slurm.set_partition("DOWN")
    api.submit(tiny_spec())
    copy = login.start("--", "--comment=a b; $(c)", MY_COPY=f"Bearer {login.token}")
    (job_id,) = login.wait_for_jobs(PENDING)
    assert "Comment=a b; $(c)" in (shown := slurm.run("scontrol", "show", "job", job_id))
    assert login.token not in shown + copy.log.read_text()
    # Slurm's state has each job's script and environment.
    files = [
        file for top in (slurm.folder / "state", login.data) for file in top.rglob("*") if file.is_file()
    ]
    assert {"script", "environment"} <= {file.name for file in files}
    (holder,) = [file for file in files if file.exists() and login.token.encode() in file.read_bytes()]
    assert stat.S_IMODE(holder.stat().st_mode) == 0o600

    copy.end(signal.SIGTERM)
    assert refuses(login.start(RLDECK_TOKEN="mistyped"), "refused")
    assert (holder.read_text(), login.jobs()) == (login.token, {job_id: PENDING})


def test_a_job_that_has_started_is_not_cancelled_as_surplus(slurm, monkeypatch):
    started, pending = (
        slurm.run("sbatch", "--parsable", "--job-name=race", "--wrap=sleep infinity", begin)
        for begin in ("--begin=now", "--begin=tomorrow")
    )
    wait_for(lambda: slurm.jobs("race", "RUNNING"), "the job to start")
    monkeypatch.setattr(os, "environ", slurm.environment())
    SlurmClient("no token", 0).cancel_pending([started, pending])
    assert slurm.jobs("race") == {started: "RUNNING", pending: CANCELLED}


def test_it_backs_off_from_jobs_that_fail_and_shows_their_output(login, slurm, api):
    runs = api.submit_seeds(tiny_spec(seeds=[0, 1]))
    # Python does not even start, as when a compute node lacks a module.
    copy = login.start("--", "--export=ALL,PYTHONHOME=/missing")
    wait_for(lambda: "failing" in (api.run(runs[0])["reason"] or ""), "the run's reason")
    says(copy, "ended as FAILED before its worker reached the server")
    says(copy, "No module named 'encodings'")
    # The last time before the delay is that of the failure.
    around_delay = r".*^(\S+ \S+) Job \d+ ended.*?No job is submitted for 4 s.*?^(\S+ \S+) Submitted"
    found = wait_for(lambda: re.match(around_delay, copy.log.read_text(), re.S | re.M), "the next try")
    failed, submitted = map(datetime.fromisoformat, found.groups())
    assert (submitted - failed).seconds >= 2


def test_it_backs_off_while_sbatch_refuses_and_exits_for_a_mistake(login, slurm, api):
    assert refuses(login.start("--", "--partition=typo"), "Invalid partition name")
    slurm.set_partition("DRAIN")
    api.submit(tiny_spec())
    copy = login.start()
    says(copy, "No job is submitted for 2 s.")
    assert re.search("Slurm did not take a job: .*partition not available", copy.log.read_text())
    slurm.set_partition("DOWN")
    wait_for(lambda: login.jobs(PENDING), "a job")
    api.http.delete(f"/workers/tokens/{login.token_id}").raise_for_status()
    assert refuses(copy, "refused")


@pytest.mark.full
def test_a_job_that_cannot_reach_the_server_says_so(login, api):
    api.submit(tiny_spec())
    url = f"http://127.0.0.1:{free_port()}"
    says(login.start(f"--worker-url={url}", "--idle-seconds=1"), f"Cannot reach {url}")


@pytest.mark.full
def test_a_copy_with_another_data_folder_doubles_no_job(login, slurm, api, tmp_path):
    slurm.set_partition("DOWN")
    api.submit(tiny_spec())
    first = login.start()
    login.wait_for_jobs(PENDING)
    first.end()
    says(login.start(f"--data={tmp_path / 'other'}"), "Another rldeck slurm")
    login.wait_for_polls()
    assert list(login.jobs().values()) == [PENDING]


@pytest.mark.full
def test_an_sbatch_that_outlives_its_caller_is_waited_for(login, slurm, api, tmp_path):
    slurm.set_partition("DOWN")
    api.submit(tiny_spec())
    os.mkfifo(gate := tmp_path / "gate")
    (slow := tmp_path / "bin/sbatch").parent.mkdir()
    slow.write_text(
        f'#!/bin/sh\n[ "$1" = --test-only ] || {{ touch {tmp_path}/called; cat {gate}; }}\n'
        'PATH=${PATH#*:} exec sbatch "$@" >/dev/null\n'
    )
    slow.chmod(0o755)
    first = login.start(PATH=f"{slow.parent}:{slurm.variables['PATH']}")
    wait_for((tmp_path / "called").exists, "sbatch")
    first.end(signal.SIGKILL)
    try:
        says(login.start(), "Waiting for an earlier sbatch")
    finally:
        gate.write_text("")
    login.wait_for_polls()
    assert list(login.jobs().values()) == [PENDING]


@pytest.mark.full
def test_it_outlasts_slurmctld(login, slurm, api):
    slurm.set_partition("DOWN")
    api.submit(tiny_spec())
    copy = login.start()
    login.wait_for_jobs(PENDING)
    slurm.controller.end(signal.SIGTERM)
    api.submit(tiny_spec())
    says(copy, "Unable to contact slurm controller")
    slurm.controller.start()
    login.wait_for_jobs(PENDING, PENDING)
    login.wait_for_polls()
    assert len(login.jobs()) == 2


@pytest.mark.full
def test_it_leaves_slurmctld_alone_while_there_is_no_work(login, slurm):
    says(login.start(), "Keeping up to")
    slurm.run("sdiag", "--reset")
    login.wait_for_polls()
    assert "REQUEST_JOB" not in slurm.run("sdiag")
    login.jobs()
    assert "REQUEST_JOB" in slurm.run("sdiag")


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ("-c2 --mem=1500M --gres=gpu:1", (2, 1500 * 2**20, 1)),
        ("-n3 --mem-per-cpu=2G --gpus=2", (3, 6 * 2**30, 2)),
        ("-n2 --mem=0 --gpus-per-task=1", (2, None, 2)),
    ],
)
def test_a_pending_jobs_size_is_read(arguments, size, slurm, monkeypatch):
    slurm.run("sbatch", "--hold", "--job-name=size", "--wrap=true", *arguments.split())
    monkeypatch.setattr(os, "environ", slurm.environment())
    job = SlurmClient("no token", 0).list_jobs("size")[-1]
    assert (job.reason, job.cpus, job.memory, job.gpus) == ("JobHeldUser", *size)
