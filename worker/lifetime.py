"""Starts a worker of either kind, and stops it when it is idle or near its time limit."""

import logging
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from webapp.core import release
from webapp.worker_interface.payloads import Registration
from webapp.worker_interface.server import Server
from worker.context import Timeouts, WorkerContext
from worker.fork_client import ForkClient
from worker.heartbeat import WorkerHeartbeat, describe_worker
from worker.scratch import scratch_folder
from worker.time_limit import EXIT_SECONDS, TimeLimit

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
WARNING_SIGNAL = signal.SIGUSR1
"""What `sbatch --signal` usually sends ahead of a job's end. A worker takes it like SIGTERM."""


class WorkerOptions(NamedTuple):
    name: str
    slots: int | None
    time_limit: TimeLimit
    idle_seconds: float | None
    """It exits after this long without a job."""


@contextmanager
def started(
    options: WorkerOptions,
    server: Server,
    timeouts: Timeouts,
    scratch_root: Path,
    trainer_env: Sequence[str],
    stopping: threading.Event,
    give_up: threading.Event,
) -> Iterator[tuple[WorkerContext, Registration]]:
    """The worker is registered, and sends heartbeats, for as long as this lasts."""
    with scratch_folder(scratch_root) as scratch, closing(ForkClient(trainer_env)) as fork_client:
        options.time_limit.usable_seconds = options.time_limit.seconds_left
        context = WorkerContext(
            options.name, server, timeouts, scratch, fork_client, stopping, give_up, options.time_limit
        )
        worker = describe_worker(context, secrets.token_hex(6), release.name(), options.slots)
        with closing(WorkerHeartbeat(context, worker)):
            log.info(
                "Worker %s is ready, with rldeck %s and %d slots.", worker.name, worker.release, worker.slots
            )
            if seconds := worker.inventory.time_limit:
                log.info("Its time limit is in %s s.", f"{seconds:,.0f}")
            yield context, worker


def watch(context: WorkerContext, idle_seconds: float | None, stop: Callable[[], None]) -> None:
    """Starts a thread that calls `stop` when the worker should exit, and bounds the wait that follows."""

    def watch_limits() -> None:
        last_busy = time.monotonic()
        while not context.stopping.wait(TICK_SECONDS):
            if context.busy_threads:
                last_busy = time.monotonic()
            if reason := _reason_to_exit(context, time.monotonic() - last_busy, idle_seconds):
                log.info("Exiting, as %s.", reason)
                stop()
                break
        context.give_up.wait(min(context.timeouts.stop_seconds, context.time_limit.seconds_left))
        context.give_up.set()

    threading.Thread(target=watch_limits, daemon=True).start()


def _reason_to_exit(context: WorkerContext, idle_for: float, idle_seconds: float | None) -> str:
    limit = context.time_limit
    if limit.seconds_left <= EXIT_SECONDS or not (limit.takes_runs or context.busy_threads):
        return "its time limit is near"
    if idle_seconds and idle_for >= idle_seconds:
        return f"it has had no job for {idle_seconds:g} s"
    return ""
