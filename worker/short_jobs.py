"""One attempt at a playback or a probe: claim it, have a trainer process do it, and report the result."""

import logging
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

from rlcore.core.errors import RLCoreError
from webapp.core.errors import LeaseLost, Unavailable
from webapp.core.retry import first_line, retry
from webapp.worker_interface.payloads import JobFailure, JobInterruption, LeaseKey, ShortJobResult
from worker.batch_writer import storable
from worker.context import WorkerContext
from worker.job_client import JobClient
from worker.trainer import messages
from worker.trainer.signals import signal_name
from worker.trainer_handle import TrainerHandle

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
HEARTBEAT_SECONDS = 1
OUTPUT_KEPT = 300
Assignment = TypeVar("Assignment")
Reply = TypeVar("Reply", bound=messages.Message)


class Crashed(RLCoreError):
    """The process ended without a last message."""


class _Interrupted(Exception):
    """The job was cut short, and a retry may succeed."""


def supervise(
    context: WorkerContext,
    job: JobClient,
    claim: Callable[[LeaseKey], Assignment],
    work: Callable[[Assignment, "ShortJobRunner"], ShortJobResult],
) -> None:
    result: ShortJobResult
    try:
        assignment = job.call(claim)
        try:
            with (
                tempfile.TemporaryDirectory(dir=context.scratch) as folder,
                ShortJobRunner(context, job, Path(folder)) as runner,
            ):
                result = work(assignment, runner)
        except RLCoreError as error:
            result = JobFailure(error=storable(f"On {context.name}: {error}"))
        except (_Interrupted, OSError) as error:
            result = JobInterruption(
                cause=storable(first_line(error)), is_fault=not context.stopping.is_set()
            )
        job.call(job.server.finish_short_job, result)
    except (LeaseLost, Unavailable):
        lease = job.lease
        log.info(
            "%s %s, attempt %d: no longer this worker's.", lease.kind.title(), lease.job_id, lease.attempt
        )
    finally:
        job.server.disconnect()


class ShortJobRunner:
    """Runs a job's command in a trainer process.

    While it is open it renews the lease from a thread, as a download may outlast the heartbeat timeout.
    """

    def __init__(self, context: WorkerContext, job: JobClient, folder: Path) -> None:
        self.job, self.folder = job, folder
        self._context = context
        self._closed, self._lease_lost = threading.Event(), False

    def __enter__(self) -> Self:
        threading.Thread(target=self._renew_loop, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()

    def run(self, command: messages.Command, reply_type: type[Reply]) -> Reply:
        with self._context.fork_client.start_trainer() as process:
            process.send(command)
            return self._wait_for(reply_type, process)

    def _wait_for(self, reply_type: type[Reply], process: TrainerHandle) -> Reply:
        context, last_message_at, output = self._context, time.monotonic(), ""
        while not process.ended:
            for message in process.receive(TICK_SECONDS):
                match message:
                    case messages.Output():
                        output = (output + message.text)[-100 * OUTPUT_KEPT :]
                    case messages.Progress():
                        last_message_at = time.monotonic()
                    case messages.Failed():
                        raise RLCoreError(message.error)
                    case _ if isinstance(message, reply_type):
                        return message
            if self._lease_lost:
                raise LeaseLost
            if context.stopping.is_set():
                raise _Interrupted(f"Worker {context.name} shut down.")
            if time.monotonic() - last_message_at > context.timeouts.hang_seconds:
                raise RLCoreError(f"It hung: it made no progress for {context.timeouts.hang_seconds:g} s.")
        code = process.exit_code
        if code is None or code == -signal.SIGKILL:
            raise _Interrupted("Its process was killed.")
        how = f"crashed with {signal_name(-code)}" if code < 0 else f"exited with code {code}"
        # A native library tends to print why, and abort.
        cause = output.partition("Fatal Python error")[0].strip()[-OUTPUT_KEPT:]
        raise Crashed(f"The process {how}. {cause}".strip())

    def _renew_loop(self) -> None:
        server = self.job.server
        try:
            while not self._closed.wait(HEARTBEAT_SECONDS):
                retry(lambda: server.renew(self.job.lease), self._closed)
        except (LeaseLost, Unavailable):
            self._lease_lost = True
        finally:
            server.disconnect()
