import os
import signal
import time

import psutil
import pytest

from worker import cgroups, devices, slurm_job, usage_sampler
from worker.fork_client import trainer_environment
from worker.trainer_monitor import ResumePoint, Sinks, TrainerMonitor


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 CPUs outside Slurm, with cgroups in `tmp_path`. Gives a function that sets variables."""
    monkeypatch.setattr(cgroups, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_"))]:
        monkeypatch.delenv(name)
    return lambda **variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


V2_MOUNT = "30 23 0:26 / {0}/v2 rw shared:4 - cgroup2 cgroup2 rw"
V1_MOUNTS = (
    "37 36 0:33 {1} {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "38 36 0:34 {1} {0}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "40 36 0:36 {1} {0}/my\\040memory rw - cgroup cgroup rw,memory\n" + V2_MOUNT
)
CGROUP_LAYOUTS = {
    "v2 container": ("0::/", V2_MOUNT, "/", {"v2/cpu.max": "250000 100000", "v2/memory.max": 2**20}),
    "v2 job": (
        "0::/slurm/job_7/step_batch",
        V2_MOUNT,
        "/",
        {
            "v2/slurm/cpu.max": "300000 100000",
            "v2/slurm/memory.max": 2**21,
            "v2/slurm/job_7/cpu.max": "800000 100000",
            "v2/slurm/job_7/memory.high": 2**20,
            "v2/slurm/job_7/step_batch/cpu.max": "max 100000",
            "v2/slurm/job_7/step_batch/memory.max": "max",
            "v2/slurm/job_8/memory.max": 1,
        },
    ),
    "v1 job": (
        "4:memory:/job_7/step_batch\n3:cpuset:/other\n2:cpu,cpuacct:/user\n0::/",
        V1_MOUNTS,
        "/",
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/user/cpu.cfs_quota_us": 150000,
            "cpu/user/cpu.cfs_period_us": 50000,
            "my memory/job_7/memory.limit_in_bytes": 2**20,
            "my memory/job_7/step_batch/memory.limit_in_bytes": 2**63 - 4096,
            "my memory/other/memory.limit_in_bytes": 1,
        },
    ),
    "v1 container": (
        "4:memory:/docker/abc/inner\n2:cpu,cpuacct:/docker/abc",
        V1_MOUNTS,
        "/docker/abc",
        {
            "cpu/cpu.cfs_quota_us": 300000,
            "cpu/cpu.cfs_period_us": 100000,
            "my memory/inner/memory.limit_in_bytes": 2**20,
        },
    ),
}


@pytest.mark.parametrize("layout", CGROUP_LAYOUTS)
def test_the_tightest_limit_of_a_cgroup_and_its_ancestors_is_announced(layout, machine, tmp_path):
    assert (devices.cpus(), devices.memory()) == (64, psutil.virtual_memory().total)
    membership, mounts, root, files = CGROUP_LAYOUTS[layout]
    for name, text in {"cgroup": membership, "mountinfo": mounts.format(tmp_path, root), **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (devices.cpus(), devices.memory()) == (3, 2**20)


@pytest.mark.parametrize(
    "asked",
    [
        {"SLURM_MEM_PER_NODE": 12},
        {"SLURM_MEM_PER_CPU": 3},
        {"SLURM_MEM_PER_GPU": 6, "SLURM_JOB_GPUS": "1,3"},
    ],
)
def test_a_slurm_job_that_is_not_confined_keeps_to_its_allocation(asked, machine):
    machine(SLURM_CPUS_ON_NODE=4, **asked)
    assert (devices.cpus(), devices.memory()) == (64, psutil.virtual_memory().total)
    machine(SLURM_JOB_ID=7)
    assert (devices.cpus(), devices.memory()) == (4, 12 * 2**20)
    assert devices.memory_used(devices.memory()) == 12 * 2**20


def test_a_newer_slurm_says_when_a_job_ends(machine, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    machine(SLURM_JOB_END_TIME=1600)
    assert (slurm_job.job_id(), slurm_job.seconds_left()) == ("", None)
    machine(SLURM_JOB_ID=7)
    assert (slurm_job.job_id(), slurm_job.seconds_left()) == ("7", 600)
    machine(SLURM_JOB_END_TIME=1000 + 365 * 24 * 3600)
    assert slurm_job.seconds_left() is None


@pytest.mark.parametrize(
    ("printed", "seconds"),
    [("0:59", 59), ("3:00:01", 10801), ("2-00:01:00", 172860), ("UNLIMITED", None), ("INVALID", 0)],
)
def test_an_older_slurm_is_asked_when_a_job_ends(printed, seconds, machine, tmp_path, caplog):
    machine(SLURM_JOB_ID=7, PATH=tmp_path)
    assert slurm_job.seconds_left() is None
    assert "No such file or directory: 'squeue'" in caplog.text
    (tmp_path / "squeue").write_text(f"#!/bin/sh\necho 8 9:99\necho 7 {printed}\n")
    (tmp_path / "squeue").chmod(0o755)
    assert slurm_job.seconds_left() == seconds


def test_trainers_get_allowed_variables_and_what_the_operator_adds():
    allowed = {"PATH", "SIM_KEY", "OPENBLAS_CORETYPE", "MKL_CBWR"}
    given = dict.fromkeys([*allowed, "RLDECK_DATABASE_URL", "AWS_SECRET_ACCESS_KEY"], "x")
    assert given.keys() & trainer_environment(given, ["SIM_*"]).keys() == allowed


def test_a_kill_is_put_down_to_memory_only_if_the_kernel_counted_one(tmp_path, monkeypatch):
    counter = tmp_path / "memory.events"
    monkeypatch.setattr(usage_sampler, "OOM_COUNTERS", [counter])
    counter.write_text("oom 4\noom_kill 2\n")
    monitor = TrainerMonitor(None, "", None, ResumePoint(0, {}, False), Sinks(None, None, None))
    result = monitor._result_of_exit(-signal.SIGKILL)
    assert (result.outcome, result.message) == ("fault", "The trainer was killed (SIGKILL).")
    counter.write_text("oom 5\noom_kill 3\n")
    assert "ran out of memory" in monitor._result_of_exit(-signal.SIGKILL).message
