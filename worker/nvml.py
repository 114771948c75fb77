"""Asks NVIDIA's driver which GPUs there are, and how busy. No refused call may stop a worker."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pynvml

from rlcore.core.gpu_shares import CONTEXT_BYTES
from webapp.workers.inventory import Gpu, GpuUsage
from worker import slurm_job

# As in a MIG container, or where the GPU shares the CPU's memory.
_NOT_REPORTED = (pynvml.NVMLError_NoPermission, pynvml.NVMLError_NotSupported)
_MEANS_NO_GPU = ("", "-1", "NoDevFiles", "none", "void")


class Device(NamedTuple):
    """A whole GPU, or a MIG slice of one."""

    uuid: str
    name: str
    gpu_index: int = -1
    """As nvidia-smi numbers the whole GPUs."""
    gpu_uuid: str = ""
    compute_capability: tuple[int, int] | None = None


class Driver(NamedTuple):
    version: str
    cuda_major: int
    """Of the newest CUDA that it supports."""


def driver() -> Driver | None:
    version, cuda = _ask(pynvml.nvmlSystemGetDriverVersion), _ask(pynvml.nvmlSystemGetCudaDriverVersion)
    return Driver(version, cuda // 1000) if version and cuda else None


def our_devices() -> tuple[list[Device], list[str]]:
    """The devices that this worker was given, and what went wrong in finding them."""
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted is not None and wanted.strip() in _MEANS_NO_GPU:
        return [], []
    detected, problems = _detect()
    if wanted is None and slurm_job.job_id():
        indices = slurm_job.gpu_indices()
        if detected and not indices:
            problems.append("This node has GPUs, but Slurm gave this job none. Ask for one with --gres.")
        # A confined job sees only its own, numbered from 0. Another also sees those of other jobs.
        wanted = None if len(indices) == len(detected) else ",".join(indices)
    if wanted is None:
        return detected, problems
    chosen: list[Device] = []
    for entry in filter(None, map(str.strip, wanted.split(","))):
        matches = [device for device in detected if _is_named(device, entry)]
        if not matches and entry.startswith("MIG-"):
            # NVML may hide a slice that CUDA can use.
            matches = [Device(entry, "MIG slice")]
        if detected and not matches:
            problems.append(f"CUDA_VISIBLE_DEVICES names {entry}, which `nvidia-smi -L` does not list.")
        chosen += matches
    return list(dict.fromkeys(chosen)), problems


def _is_named(device: Device, entry: str) -> bool:
    if entry.startswith(("GPU-", "MIG-")):
        return device.uuid.startswith(entry) or device.gpu_uuid.startswith(entry)
    return entry == str(device.gpu_index)


def _detect() -> tuple[list[Device], list[str]]:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError_LibraryNotFound:
        return [], []
    except pynvml.NVMLError as error:
        return [], [
            f"NVIDIA's driver does not answer: {error}. Get `nvidia-smi` to work, perhaps by a reboot."
        ]
    devices: list[Device] = []
    problems, denied = [], 0
    for index in range(count):
        try:
            devices += _devices_of(pynvml.nvmlDeviceGetHandleByIndex(index), index - denied)
        except pynvml.NVMLError_NoPermission:
            # NVML's count may include the GPUs that a cgroup denies us. CUDA's numbering skips them.
            denied += 1
        except pynvml.NVMLError as error:
            problems.append(f"GPU {index} does not answer: {error}. See what `nvidia-smi` says of it.")
    return devices, problems


def _devices_of(handle: Any, index: int) -> list[Device]:
    uuid, name = pynvml.nvmlDeviceGetUUID(handle), _ask(pynvml.nvmlDeviceGetName, handle) or "GPU"
    gpu = Device(uuid, name, index, uuid, _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle))
    return [gpu._replace(uuid=slice_uuid) for slice_uuid in _mig_slices(handle)] or [gpu]


def _mig_slices(handle: Any) -> Iterator[str]:
    for index in range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0):
        with contextlib.suppress(pynvml.NVMLError):
            yield pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, index))


def usage(gpu: Gpu, held_by_trainers: Iterable[int]) -> GpuUsage:
    """A GPU's load. Trainers report their own memory, as NVML's process ids mean nothing in a container."""
    ours = sum(held + CONTEXT_BYTES for held in held_by_trainers)
    try:
        used = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)).used
    except pynvml.NVMLError as error:
        if not (isinstance(error, _NOT_REPORTED) or gpu.uuid.startswith("MIG-")):
            # A GPU that has stopped answering gets no more runs.
            return GpuUsage(memory=gpu.memory, foreign_memory=gpu.memory)
        used = ours
    return GpuUsage(busy_percent=busy_percent(gpu.uuid) or 0, memory=used, foreign_memory=max(used - ours, 0))


def busy_percent(uuid: str) -> float | None:
    """Utilization of the whole GPU. Some, such as those split by MIG, do not report it."""
    rates = _ask(lambda: pynvml.nvmlDeviceGetUtilizationRates(pynvml.nvmlDeviceGetHandleByUUID(uuid)))
    return float(rates.gpu) if rates else None


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
