"""Finds what this machine has, and how much of it is in use."""

import contextlib
import logging
import math
import os
from collections.abc import Iterable

import psutil
import pynvml

from webapp.workers.inventory import Gpu, GpuUsage
from worker import cgroups, slurm_job

log = logging.getLogger(__name__)

# What CUDA's context takes in each process, beyond what torch counts.
CONTEXT_BYTES = 700 * 2**20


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


def gpus() -> list[Gpu]:
    detected = _detect_gpus()
    offered = allocated(detected)
    if detected and not offered and slurm_job.job_id():
        log.warning("This node has GPUs, but Slurm gave this job no whole one, so runs use the CPU.")
    return offered


def _detect_gpus() -> list[Gpu]:
    handles = []
    try:
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            # NVML's count may include the GPUs that a cgroup denies us. CUDA's numbering skips them.
            with contextlib.suppress(pynvml.NVMLError_NoPermission):
                handles.append(pynvml.nvmlDeviceGetHandleByIndex(index))
    except pynvml.NVMLError:
        return []
    return [
        Gpu(
            uuid=pynvml.nvmlDeviceGetUUID(handle),
            name=pynvml.nvmlDeviceGetName(handle),
            memory=pynvml.nvmlDeviceGetMemoryInfo(handle).total,
        )
        for handle in handles
    ]


def allocated(detected: list[Gpu]) -> list[Gpu]:
    """The GPUs that are ours. A Slurm job that is not confined also sees those of other jobs."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is not None or not slurm_job.job_id():
        return visible(detected, visible_devices)
    indices = slurm_job.gpu_indices()
    # A confined job sees only its own, numbered from 0.
    return detected if len(indices) == len(detected) else visible(detected, ",".join(indices))


def visible(detected: list[Gpu], visible_devices: str | None) -> list[Gpu]:
    """The GPUs that CUDA_VISIBLE_DEVICES allows, which NVML ignores. Indices are nvidia-smi's."""
    if visible_devices is None:
        return detected
    wanted = [entry.strip() for entry in visible_devices.split(",")]
    uuids = tuple(entry for entry in wanted if entry.startswith("GPU-"))
    return [gpu for index, gpu in enumerate(detected) if str(index) in wanted or gpu.uuid.startswith(uuids)]


def gpu_usage(gpu: Gpu, held_by_trainers: Iterable[int]) -> GpuUsage:
    """A GPU's load. Trainers report their own memory, as NVML's process ids mean nothing in a container."""
    try:
        handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        used = pynvml.nvmlDeviceGetMemoryInfo(handle).used
    except pynvml.NVMLError:
        # A GPU that has stopped answering gets no more runs.
        return GpuUsage(memory=gpu.memory, foreign_memory=gpu.memory)
    ours = sum(held + CONTEXT_BYTES for held in held_by_trainers)
    return GpuUsage(
        busy_percent=gpu_busy_percent(gpu.uuid) or 0, memory=used, foreign_memory=max(used - ours, 0)
    )


def gpu_busy_percent(uuid: str) -> float | None:
    """Utilization of the whole GPU. Some, such as those split by MIG, do not report it."""
    try:
        return float(pynvml.nvmlDeviceGetUtilizationRates(pynvml.nvmlDeviceGetHandleByUUID(uuid)).gpu)
    except pynvml.NVMLError:
        return None
