"""The entry point of `rldeck worker --url`. It needs no database, Redis or storage, and opens no port."""

import _thread
import logging
import os
import signal
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from webapp.core import logs, release
from webapp.core.errors import Unavailable
from webapp.core.retry import retry
from webapp.worker_interface.payloads import ServerSettings, UnclaimedJob
from worker import jobs, lifetime
from worker.context import Timeouts, WorkerContext
from worker.http_connection import HttpConnection, WorkerRefused, token_from_environment
from worker.http_server import HttpServer
from worker.lifetime import WorkerOptions

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1


def run_worker(url: str, options: WorkerOptions, scratch: Path) -> None:
    """Returns after a signal or at one of its limits, once its runs are saved and back in the queue."""
    _log_to_stderr()
    stopping, give_up, delivered = threading.Event(), threading.Event(), SimpleQueue[UnclaimedJob]()
    for number in (signal.SIGINT, signal.SIGTERM, lifetime.WARNING_SIGNAL):
        # In a thread, as the code that the signal interrupts may hold the event's lock.
        signal.signal(number, lambda *_: _thread.start_new_thread(stopping.set, ()))
    with closing(HttpConnection(url, token_from_environment())) as connection:
        if not (timeouts := _wait_for_server(connection, options, stopping)):
            return
        server = HttpServer(connection, timeouts.lost_seconds, delivered.put, give_up)
        trainer_env = list(filter(None, os.environ.get("RLDECK_TRAINER_ENV", "").split(",")))
        # A cluster's nodes share a home folder, where one's file locks may not reach another.
        scratch = scratch / socket.gethostname()
        with lifetime.started(options, server, timeouts, scratch, trainer_env, stopping, give_up) as (
            context,
            _,
        ):
            lifetime.watch(context, options.idle_seconds, stopping.set)
            _run_jobs(context, delivered)
    if server.refusal:
        raise server.refusal


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logs.Formatter(os.environ.get("RLDECK_LOG_FORMAT") == "json"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("worker").setLevel(logging.INFO)


def _wait_for_server(
    connection: HttpConnection, options: WorkerOptions, stopping: threading.Event
) -> Timeouts | None:
    """Gives the server's timeouts, or None if a signal came first. Waiting counts as being idle."""
    patience = min(options.time_limit.seconds_left, options.idle_seconds or threading.TIMEOUT_MAX)
    timer = threading.Timer(patience, stopping.set)
    timer.start()
    try:
        theirs = retry(lambda: connection.call("get_settings", {}, ServerSettings, timeout=10), stopping)
    except Unavailable as error:
        timer.join(TICK_SECONDS)
        if timer.is_alive():
            return None
        raise WorkerRefused(str(error)) from None
    finally:
        timer.cancel()
    if theirs.release != (ours := release.name()):
        raise WorkerRefused(
            f"This worker has rldeck {ours}, and {connection.url} has {theirs.release}. "
            "Install the server's version here."
        )
    return Timeouts(theirs.lost_seconds, theirs.hang_seconds, theirs.stop_seconds)


def _run_jobs(context: WorkerContext, delivered: SimpleQueue[UnclaimedJob]) -> None:
    threads: dict[UnclaimedJob, threading.Thread] = {}
    while not (context.stopping.is_set() or context.give_up.is_set()):
        threads = {job: thread for job, thread in threads.items() if thread.is_alive()}
        with suppress(Empty):
            if (job := delivered.get(timeout=TICK_SECONDS)) not in threads:
                threads[job] = threading.Thread(target=_run_job, args=(context, job), daemon=True)
                threads[job].start()
    context.stopping.set()
    # A second Ctrl-C does not wait for them.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for thread in threads.values():
        thread.join()


def _run_job(context: WorkerContext, job: UnclaimedJob) -> None:
    try:
        jobs.run(context, job.kind, job.job_id, job.attempt)
    except Unavailable as error:
        log.error("The %s %s is left for the server to take back. %s", job.kind, job.job_id, error)
