"""Finds this machine's CPUs, memory and disk space, and how much of them is in use."""

import contextlib
import math
import os
import shutil
from pathlib import Path

import psutil

from worker import cgroups, slurm_job


def cpus() -> int:
    """The CPUs that this process may use, which in a container or a Slurm job are fewer than exist."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(filter(None, [count, cgroups.cpu_limit(), slurm_job.cpus()])))


def memory() -> int:
    return min(filter(None, [psutil.virtual_memory().total, cgroups.memory_limit(), slurm_job.memory()]))


def memory_used(limit: int) -> int:
    """How much of `memory()` is in use. Under a limit, the machine's other processes take none of it."""
    machine = psutil.virtual_memory()
    if limit >= machine.total:
        return machine.total - machine.available
    used, worker = 0, psutil.Process()
    for process in (worker, *worker.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            used += process.memory_info().rss
    # Pages that trainers share were counted for each.
    return min(used, limit)


def free_disk(folder: Path) -> int | None:
    try:
        return shutil.disk_usage(folder).free
    except OSError:
        return None
