"""Finds what this machine has, and how much of it is in use."""

import contextlib
import math
import os
from collections.abc import Iterable
from pathlib import Path

import psutil
import pynvml

from webapp.workers.inventory import Gpu, GpuUsage

CGROUP = Path("/sys/fs/cgroup")
# What CUDA's context takes in each process, beyond what torch counts.
CONTEXT_BYTES = 700 * 2**20


def cpus() -> int:
    """The CPUs that this process may use, which in a container or a Slurm job are fewer than exist."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (CGROUP / "cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def memory() -> int:
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int((CGROUP / "memory.max").read_text()))
    return total


def gpus() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []
    detected = [
        Gpu(
            uuid=pynvml.nvmlDeviceGetUUID(handle),
            name=pynvml.nvmlDeviceGetName(handle),
            memory=pynvml.nvmlDeviceGetMemoryInfo(handle).total,
        )
        for handle in handles
    ]
    return visible(detected, os.environ.get("CUDA_VISIBLE_DEVICES"))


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
