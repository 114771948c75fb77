from datetime import timedelta

import pytest
from django.db.models import F

from tests.training import tiny_spec
from webapp.code import probes
from webapp.core.errors import Pending
from webapp.runs import launch
from webapp.runs.models import Run
from webapp.scheduler.placement import NO_WORKER
from webapp.scheduler.scheduler import Scheduler
from webapp.worker_interface.slurm import JobSize, SlurmDemand, SlurmJob, SlurmReport
from webapp.workers.models import SlurmSubmitter

PENDING = SlurmJob(id="7", state="PENDING", reason="Priority")
RUNNING = SlurmJob(id="7", state="RUNNING", reason="None")
TWO_SLOTS = JobSize(slots=2, cpus=2)


@pytest.fixture
def cluster(holder):
    return holder()


@pytest.fixture
def needed(cluster):
    """Reports these jobs, and gives how many are needed once the scheduler has seen them."""

    def needed(*jobs, size=TWO_SLOTS, **fields):
        usual = {"name": "rldeck", "instance": "a", "host": "login1", "poll_seconds": 30, "max_jobs": 4}
        report = SlurmReport(jobs=list(jobs), size=size, **usual | fields)
        cluster.connection.call("report_slurm", report, SlurmDemand)
        Scheduler().run_pass()
        return cluster.connection.call("report_slurm", report, SlurmDemand).needed

    return needed


def reasons():
    return set(Run.objects.filter(state="queued").values_list("reason", flat=True))


def test_waiting_runs_are_packed_into_jobs_and_say_what_they_wait_for(needed, cluster, user, signed_in):
    assert needed(size=None) == 0
    launch.submit(user, tiny_spec(seeds=list(range(5))))
    assert (needed(size=None), reasons()) == (1, {"Waiting for `rldeck slurm` to submit a Slurm job."})
    assert (needed(PENDING), reasons()) == (3, {"Waiting for Slurm job 7, which is pending (Priority)."})
    assert '<td class="prose quiet">Priority</td>' in signed_in.get("/workers").text
    assert needed(PENDING, max_jobs=2) == 2
    assert (needed(RUNNING), reasons()) == (3, {"Waiting for the worker of Slurm job 7 to start."})
    # The job has more room than Slurm said.
    cluster.register("job7", slots=3, slurm_job="7")
    assert (needed(RUNNING), Run.objects.filter(state="running").count()) == (1, 3)


def test_no_job_is_asked_for_what_none_could_run(needed, cluster, submit):
    submit(resources={"device": "cuda"})
    assert (needed(PENDING), reasons()) == (0, {"No online worker or Slurm job has a GPU."})
    Run.objects.update(state="cancelled")
    submit(env="Acrobot-v1")
    assert needed(PENDING) == 1
    cluster.register("job7", slurm_job="7")
    cluster.server.deregister("job7")
    assert (needed(), reasons()) == (0, {"No online worker or Slurm job has the environment Acrobot-v1."})
    assert needed(instance="after installing it") == 1


def test_between_two_jobs_a_run_does_not_go_to_a_machine_that_would_resume_it_approximately(
    needed, cluster, holder, run
):
    node = {"instructions": "AVX512"}
    needed(PENDING)
    cluster.register("job7", slurm_job="7", runtime=node)
    cluster.server.deregister("job7")
    Run.objects.update(runtime=node)
    holder().register("laptop", runtime={"instructions": "AVX2"})
    assert needed() == 1
    (reason,) = reasons()
    assert reason.endswith("submit a Slurm job. Only a worker like its last can resume it exactly.")


def test_code_that_must_be_checked_waits_for_a_job_and_asks_for_one(needed):
    assert needed(PENDING) == 0
    with pytest.raises(Pending, match=r"check the code first\. Waiting for Slurm job 7") as waiting:
        probes.answer([{"experiment": {}}], 0)
    assert not isinstance(waiting.value, probes.NoWorker)
    assert needed(PENDING) == 1


def test_only_admins_see_the_output_of_failing_jobs(needed, run, signed_in, admin):
    needed(problem="<b>No module named torch")
    assert reasons() == {"Waiting for a Slurm job, but they are failing. The Workers page shows why."}
    assert "&lt;b&gt;No module named torch" in admin.get("/workers").text
    assert "No module named torch" not in signed_in.get("/workers").text


def test_no_run_waits_for_a_submitter_from_before_the_clock_went_back(needed, run):
    needed(PENDING)
    hour = timedelta(hours=1)
    SlurmSubmitter.objects.update(reported=F("reported") + hour, expires=F("expires") + hour)
    Scheduler().run_pass()
    assert reasons() == {NO_WORKER}
