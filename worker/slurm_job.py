"""What Slurm has given the job that this process runs in. Not every cluster confines a job to it."""

import logging
import os
import re
import subprocess
import time

log = logging.getLogger(__name__)

SQUEUE_TIMEOUT_SECONDS = 30
# Slurm gives a job with no time limit an end in a year's time.
UNLIMITED_SECONDS = 360 * 24 * 3600


def job_id() -> str:
    """Empty outside Slurm."""
    return os.environ.get("SLURM_JOB_ID", "")


def seconds_left() -> float | None:
    """The time until the job's limit, or None if it has none. It may ask slurmctld, so call it rarely."""
    if not job_id():
        return None
    # Slurm sets this from 23.02 on.
    if end := _number("SLURM_JOB_END_TIME"):
        left = end - time.time()
        return max(left, 0) if left < UNLIMITED_SECONDS else None
    try:
        answer = _ask_time_left()
    except subprocess.CalledProcessError as error:
        answer = error.stderr.strip()
    except (OSError, subprocess.TimeoutExpired) as error:
        answer = str(error)
    if clock := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", answer):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    # This is how squeue prints a negative time.
    if answer == "INVALID":
        return 0
    if answer not in ("UNLIMITED", "NOT_SET"):
        log.warning("squeue cannot say when this job ends, so it saves only at Slurm's signal: %s", answer)
    return None


def cpus() -> int | None:
    return _number("SLURM_CPUS_ON_NODE")


def memory() -> int | None:
    """Bytes, or None if the job may use all of the node's."""
    mebibytes = (
        _number("SLURM_MEM_PER_NODE")
        or (_number("SLURM_MEM_PER_CPU") or 0) * (cpus() or 0)
        or (_number("SLURM_MEM_PER_GPU") or 0) * len(gpu_indices())
    )
    return mebibytes * 2**20 or None


def gpu_indices() -> list[str]:
    """The job's GPUs, numbered among all of the node's."""
    listed = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    return listed.split(",") if job_id() and listed else []


def _number(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if job_id() and value.isdecimal() else None


def _ask_time_left() -> str:
    # A user's SQUEUE_ variables could filter this job out.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    command = ["squeue", "--noheader", "--all", f"--jobs={job_id()}", "--format=%A %L"]
    listing = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True, timeout=SQUEUE_TIMEOUT_SECONDS
    ).stdout
    # One task of an array has the id of the whole, and so lists them all.
    rows = (line.partition(" ") for line in listing.splitlines())
    return next((left for listed, _, left in rows if listed == job_id()), "It is not in the queue.")
