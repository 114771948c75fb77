"""The Celery entry point. It alone knows Django, and gives the rest of the worker its `Server`."""

import os
import signal
from threading import Event
from typing import Any

from celery import Celery, bootsteps, signals
from django.conf import settings
from django.db import connection

from webapp.core import broker, schema
from webapp.core.database import retry_database
from webapp.core.storage import store
from webapp.worker_backend.server import DirectServer
from worker import jobs, lifetime
from worker.context import Timeouts, WorkerContext
from worker.lifetime import WorkerOptions

# For playbacks, probes, tasks delivered twice, and attempts still ending when their slot is given anew.
SPARE_THREADS = 10


def run_worker(options: WorkerOptions) -> None:
    """Returns after a signal or at one of its limits, once its runs are saved and back in the queue."""
    # A wrong RLDECK_STORAGE_URL should stop the worker now, not its first run.
    store()
    retry_database(schema.check_database)
    connection.close()
    timeouts = Timeouts(settings.LOST_SECONDS, settings.HANG_SECONDS, settings.STOP_SECONDS)
    with lifetime.started(
        options, DirectServer(), timeouts, settings.DATA.scratch, settings.TRAINER_ENV, Event(), Event()
    ) as (context, worker):
        _celery_app(context, options).Worker(
            hostname=f"{worker.id}@rldeck",
            queues=[broker.worker_queue(worker.id)],
            pool="threads",
            concurrency=2 * worker.slots + SPARE_THREADS,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()


def _celery_app(context: WorkerContext, options: WorkerOptions) -> Celery:
    app = broker.celery_app()

    @app.task(name=broker.RUN_ATTEMPT)
    def run_attempt(run_id: str, attempt: int) -> None:
        jobs.run(context, "run", run_id, attempt)

    @app.task(name=broker.PLAY)
    def play(playback_id: str, attempt: int) -> None:
        jobs.run(context, "playback", playback_id, attempt)

    @app.task(name=broker.PROBE)
    def probe(probe_id: str, attempt: int) -> None:
        jobs.run(context, "probe", probe_id, attempt)

    class Lifetime(bootsteps.StartStopStep):
        def start(self, parent: Any) -> None:
            # Only now, as Celery has just set its own signal handlers.
            signal.signal(lifetime.WARNING_SIGNAL, lambda *_: _shut_down())
            lifetime.watch(context, options.idle_seconds, _shut_down)

        def close(self, parent: Any) -> None:
            # Celery's `worker_shutting_down` is quicker, but is not sent on every way out.
            context.stopping.set()

    app.steps["worker"].add(Lifetime)
    signals.worker_shutting_down.connect(lambda **_: context.stopping.set(), weak=False)
    # With a receiver here, Celery leaves Django's logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    return app


def _shut_down() -> None:
    os.kill(os.getpid(), signal.SIGTERM)
