"""Calls sbatch, squeue and scancel, and reads their answers."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rldeck.errors import CommandError

# Slurm's commands give up by themselves long before this, unless they hang.
TIMEOUT_SECONDS = 300
# Our own state, for a job that ended so long ago that Slurm no longer lists it.
FORGOTTEN = "ENDED"
ENDED_STATES = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT", FORGOTTEN),
}
FIELDS = [
    *("JobID", "State", "Reason", "Command", "NumCPUs", "MinMemory", "NumTasks"),
    *("tres-alloc", "tres-per-node", "tres-per-job", "tres-per-socket", "tres-per-task"),
]
# A reason and a path can hold any single character.
SEPARATOR = "|~|"
# They say which cluster to ask. The other SLURM_ variables of a job describe that job.
CLUSTER_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")


class SlurmError(Exception):
    """A command of Slurm's failed, or slurmctld did not answer it."""


class Job(NamedTuple):
    id: str
    state: str
    reason: str = ""
    script: Path = Path()
    cpus: int = 1
    memory: int | None = None
    gpus: int = 0

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED_STATES


def find_program(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise CommandError(f"{name} is not on the PATH. Run rldeck slurm on a login node of the cluster.")
    return Path(found).absolute()


class SlurmClient:
    def __init__(self, token: str, sbatch_lock: int) -> None:
        self._sbatch_lock = sbatch_lock
        self._environment = {
            name: value for name, value in os.environ.items() if token not in value and _is_passed_on(name)
        }

    def list_jobs(self, name: str) -> list[Job]:
        """The user's jobs of this name, oldest first, with those that ended in the last few minutes."""
        columns = ",".join(f"{field}:0{SEPARATOR}" for field in FIELDS)
        # Without --all, jobs in hidden partitions would be left out.
        selection = ["--all", "--states=all", f"--user={os.getuid()}", f"--name={name}"]
        listing = self._run("squeue", "--noheader", *selection, f"--Format={columns}")
        jobs = [parse_job(line) for line in listing.splitlines() if SEPARATOR in line]
        return sorted(jobs, key=lambda job: (len(job.id), job.id))

    def test(self, arguments: Sequence[str]) -> None:
        self._run("sbatch", "--test-only", *arguments)

    def submit(self, arguments: Sequence[str]) -> str:
        printed = self._run("sbatch", "--parsable", *arguments, inherited=[self._sbatch_lock])
        # A site's wrapper may print more.
        if not (job_ids := re.findall(r"^(\d+)(?:;.*)?$", printed, re.MULTILINE)):
            raise SlurmError(f"sbatch printed no job id: {printed}")
        return str(job_ids[-1])

    def cancel_pending(self, job_ids: Sequence[str]) -> None:
        """Leaves alone a job that has started since it was listed."""
        self._run("scancel", "--ctld", "--state=PENDING", *job_ids)

    def _run(self, *command: str, inherited: Sequence[int] = ()) -> str:
        try:
            result = subprocess.run(
                command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
                pass_fds=inherited,
                # Ctrl-C must not cut an sbatch short.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{command[0]} gave no answer in {TIMEOUT_SECONDS} s.") from None
        except OSError as error:
            raise SlurmError(f"Cannot run {command[0]}: {error}") from None
        if result.returncode:
            raise SlurmError(result.stderr.strip() or f"{command[0]} exited with {result.returncode}.")
        return result.stdout


def _is_passed_on(variable: str) -> bool:
    # The first two would hide some of our jobs.
    if variable.startswith(("SQUEUE_", "SCANCEL_", "RLDECK_TOKEN")):
        return False
    # If we run in a job ourselves, ours would take its memory, GPUs and end time for their own.
    if "SLURM_JOB_ID" in os.environ and variable.startswith(("SLURM_", "CUDA_VISIBLE_DEVICES")):
        return variable.startswith(CLUSTER_VARIABLES)
    return True


def parse_job(line: str) -> Job:
    fields = dict(zip(FIELDS, map(str.strip, line.split(SEPARATOR)), strict=False))
    if len(fields) < len(FIELDS):
        raise SlurmError(f"Cannot read this line of squeue's: {line}")
    tasks = _count(fields["NumTasks"])
    # The total has the GPUs only where the site accounts for them.
    gpus = max(
        *(_gpus(fields[f"tres-{name}"]) for name in ("alloc", "per-node", "per-job", "per-socket")),
        _gpus(fields["tres-per-task"]) * tasks,
    )
    return Job(
        id=fields["JobID"],
        state=fields["State"],
        reason="" if fields["Reason"] == "None" else fields["Reason"],
        script=Path(fields["Command"]),
        cpus=_count(fields["NumCPUs"]),
        memory=None if fields["MinMemory"] == "0" else _memory(fields["tres-alloc"]),
        gpus=gpus,
    )


def _count(text: str) -> int:
    # Slurm prints 2**32 - 2 for a number that is not set.
    return int(text) if text.isdecimal() and 0 < int(text) < 2**31 else 1


def _memory(resources: str) -> int | None:
    size = re.search(r"\bmem=([\d.]+)([KMGTP])", resources)
    return int(float(size[1]) * 1024 ** ("KMGTP".index(size[2]) + 1)) if size else None


def _gpus(resources: str) -> int:
    """Reads gpu:2, gres:gpu:a100:2, gres/gpu=2 and the like, which differ among Slurm's versions."""
    pattern = r"(?:gres[:/])?gpu(?::[^:=]+)??(?:[:=](\d+))?"
    matches = filter(None, (re.fullmatch(pattern, entry) for entry in resources.split(",")))
    return max((int(match[1] or 1) for match in matches), default=0)
