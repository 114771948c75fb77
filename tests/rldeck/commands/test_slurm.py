"""The parts of `rldeck slurm` that need no cluster. tests/slurm has the rest."""

import os
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from rldeck.cli import app
from rldeck.errors import CommandError
from rldeck.slurm import arguments, client, folder
from rldeck.slurm.backoff import Backoff
from tests.rig.processes import free_port
from webapp.core.datafolder import DataFolder


@pytest.mark.parametrize(
    ("given", "passed_on"),
    [
        ("-p gpu -c4 --time 4:00:00 --exclusive -N1 --site-option x --wait-all-nodes=1 -kW", None),
        ("-v --comment array --mem=0 -Ccpu --nice=-5 --cluster-constraint=a", None),
        ("--signal=USR1@120", "--signal=B:USR1@120"),
        ("--sig R:sigterm -Os", "--signal=RB:TERM -O -s"),
    ],
)
def test_sbatchs_arguments_are_passed_on(given, passed_on):
    assert arguments.check(given.split(), {}) == (passed_on or given).split()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("--array=0-3", "--array"),
        ("--arr 0-3", "--array"),
        ("-a0-3", "--array"),
        ("-vW", "--wait"),
        ("--wrap true", "--wrap"),
        ("-p gpu -J mine", "with --name"),
        ("-o out", "--output"),
        ("-M other", "SLURM_CLUSTERS"),
        ("-N 2", "one node"),
        ("--signal=B:USR2@60", "USR1 or TERM"),
        ("--exclusive job.sh", "not 'job.sh'"),
        ("-c1 : -c2", "not ':'"),
    ],
)
def test_an_argument_that_would_break_the_jobs_is_refused(given, words):
    with pytest.raises(CommandError, match=words):
        arguments.check(given.split(), {})


@pytest.mark.parametrize(
    ("given", "variables", "words"),
    [
        ([], {"RLDECK_TOKEN": ""}, "Set RLDECK_TOKEN"),
        ([], {"SBATCH_WAIT": "1"}, "Unset SBATCH_WAIT"),
        (["--name=../up"], {}, "--name takes"),
        (["--worker-url=login:8000"], {}, "The URL must look like"),
        (["--", "--export=RLDECK_TOKEN=secret"], {}, "Leave the token out"),
        ([], {}, "squeue is not on the PATH"),
    ],
)
def test_a_mistake_is_named_before_anything_is_started(given, variables, words, tmp_path):
    environment = {"RLDECK_TOKEN": "secret", "PATH": str(tmp_path)} | variables
    result = CliRunner().invoke(
        app, ["slurm", f"--url=http://127.0.0.1:{free_port()}", *given], env=environment
    )
    assert (result.exit_code, words in result.output) == (1, True)


@pytest.mark.parametrize(
    ("per_node", "gpus"),
    [
        ("N/A", 0),
        ("gpu", 1),
        ("gres:gpu:2", 2),
        ("gres/gpu:a100", 1),
        ("gres/gpu:2080ti:4", 4),
        ("gres/tmp:10G,gres/gpu:a100=3", 3),
        ("gres/gpumem=10", 0),
    ],
)
def test_each_versions_way_to_print_gpus_is_read(per_node, gpus):
    fields = ["7", "PENDING", "ReqNodeNotAvail, a|b", "/x.sh", "2", "1G", "1", "cpu=2,mem=1.50G", per_node]
    job = client.parse_job(client.SEPARATOR.join([*fields, "N/A", "N/A", "N/A", ""]))
    assert (job.reason, job.memory, job.gpus) == ("ReqNodeNotAvail, a|b", 1536 * 2**20, gpus)


def test_the_wait_doubles_up_to_half_an_hour_and_then_one_job_goes_first(monkeypatch):
    now, backoff = 0, Backoff(500)
    monkeypatch.setattr(time, "monotonic", lambda: now)
    for delay, allowed in [(500, 5), (1000, 1), (1800, 1), (1800, 1)]:
        for _ in range(3):
            backoff.record_failed_job("It failed.")
        now += delay - 1
        assert (backoff.allowed(5, 0), backoff.failure) == (0, "It failed.")
        now += 1
        assert backoff.allowed(5, 0) == allowed
    assert (backoff.allowed(4, 1), backoff.failure) == (0, "It failed.")
    backoff.record_registration()
    assert (backoff.allowed(4, 0), backoff.failure) == (4, "")


def test_only_old_output_of_jobs_that_have_ended_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "OUTPUTS_KEPT", 1)
    jobs = folder.JobFolder(DataFolder(tmp_path), "name")
    with jobs.locked():
        for number in range(4):
            (jobs.path / f"{number}.out").write_bytes(b"x" * 9999 + b"\0\xffend\n")
            os.utime(jobs.path / f"{number}.out", (number, number))
        jobs.prune_outputs(["1"])
    assert {file.stem for file in jobs.path.glob("*.out")} == {"1", "3"}
    assert jobs.describe_output("3").endswith("x\N{REPLACEMENT CHARACTER}end")
    assert "left no output" in jobs.describe_output("0")


def test_it_imports_neither_torch_nor_django():
    program = "import sys, rldeck.slurm.submitter; print({'torch', 'django', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
