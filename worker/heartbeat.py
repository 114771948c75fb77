"""Registers a worker with the server, and keeps telling it that the worker lives and how busy it is."""

import contextlib
import logging
import math
import socket
import threading

import psutil

from webapp.core.errors import Unavailable
from webapp.core.retry import retry
from webapp.worker_interface.payloads import Registration
from webapp.workers.inventory import Inventory, Usage
from worker import devices, nvml, slurm_job
from worker.context import WorkerContext
from worker.gpus import working_gpus

log = logging.getLogger(__name__)


def describe_worker(context: WorkerContext, worker_id: str, release: str, slots: int | None) -> Registration:
    """Takes stock of this machine. By default the worker has a slot for each CPU."""
    capabilities = context.fork_client.capabilities
    gpus, gpu_problems = working_gpus(context.fork_client)
    for problem in gpu_problems:
        log.warning("%s", problem)
    inventory = Inventory(
        cpus=devices.cpus(),
        memory=devices.memory(),
        gpus=gpus,
        gpu_problems=gpu_problems,
        runtime=capabilities.runtime,
        compiler=capabilities.compiler,
        algorithms=capabilities.algorithms,
        envs=capabilities.envs,
        time_limit=_if_finite(context.time_limit.usable_seconds),
    )
    return Registration(
        id=worker_id,
        name=context.name,
        host=socket.gethostname(),
        release=release,
        slots=slots or inventory.cpus,
        inventory=inventory,
        slurm_job=slurm_job.job_id(),
    )


def _if_finite(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None


def heartbeat_seconds(lost_seconds: float) -> float:
    return min(2, lost_seconds / 5)


class WorkerHeartbeat:
    def __init__(self, context: WorkerContext, worker: Registration) -> None:
        self._context, self._worker = context, worker
        self._thread = threading.Thread(target=self._heartbeat_loop, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._context.stopping.set()
        self._thread.join()

    def _heartbeat_loop(self) -> None:
        context = self._context
        with contextlib.suppress(Unavailable):
            while not context.stopping.is_set():
                retry(self._send, context.stopping)
                context.stopping.wait(heartbeat_seconds(context.timeouts.lost_seconds))
            context.server.deregister(self._worker.id)
        context.server.disconnect()

    def _send(self) -> None:
        server, usage = self._context.server, self._usage()
        if not server.report_usage(self._worker.id, usage):
            # Its first heartbeat, or it was away for so long that it was forgotten.
            server.register(self._worker, usage)

    def _usage(self) -> Usage:
        reserved = list(self._context.gpu_memory.values())
        limit = self._context.time_limit
        return Usage(
            cpu_percent=psutil.cpu_percent(),
            memory=devices.memory_used(self._worker.inventory.memory),
            free_disk=devices.free_disk(self._context.scratch),
            seconds_left=_if_finite(limit.seconds_left) if limit.takes_runs else 0,
            gpus={
                gpu.uuid: nvml.usage(
                    gpu, (run.held_bytes(gpu.memory) for run in reserved if run.gpu == gpu.uuid)
                )
                for gpu in self._worker.inventory.gpus
            },
        )
