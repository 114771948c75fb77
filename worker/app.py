"""The Celery entry point. It alone knows Django, and gives the rest of the worker its `Server`."""

import logging
import threading
from contextlib import closing
from typing import Any

from celery import Celery, bootsteps, signals
from django.conf import settings
from django.db import connection

from webapp.core import broker, release
from webapp.core.database import retry_database
from webapp.core.ids import new_id
from webapp.core.storage import store
from webapp.worker_backend.server import DirectServer
from worker import playbacks, probes
from worker.context import Timeouts, WorkerContext
from worker.fork_client import ForkClient
from worker.heartbeat import WorkerHeartbeat, describe_worker
from worker.scratch import scratch_folder
from worker.supervisor import supervise

log = logging.getLogger(__name__)

# For playbacks, probes, tasks delivered twice, and attempts still ending when their slot is given anew.
SPARE_THREADS = 10


def run_worker(name: str, slots: int | None) -> None:
    """Returns after SIGTERM or Ctrl-C, once its runs are saved and back in the queue."""
    # A wrong RLDECK_STORAGE_URL should stop the worker now, not its first run.
    store()
    retry_database(release.check_database)
    connection.close()
    timeouts = Timeouts(settings.LOST_SECONDS, settings.HANG_SECONDS, settings.STOP_SECONDS)
    with (
        scratch_folder(settings.DATA.scratch) as scratch,
        closing(ForkClient(settings.TRAINER_ENV)) as fork_client,
    ):
        context = WorkerContext(name, DirectServer(), timeouts, scratch, fork_client)
        worker = describe_worker(context, new_id(), release.name(), slots)
        with closing(WorkerHeartbeat(context, worker)):
            threading.Thread(target=_give_up_in_time, args=(context,), daemon=True).start()
            log.info("Worker %s is ready, with rldeck %s and %d slots.", name, worker.release, worker.slots)
            _celery_app(context).Worker(
                hostname=f"{worker.id}@rldeck",
                queues=[broker.worker_queue(worker.id)],
                pool="threads",
                concurrency=2 * worker.slots + SPARE_THREADS,
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()


def _celery_app(context: WorkerContext) -> Celery:
    app = broker.celery_app()

    @app.task(name=broker.RUN_ATTEMPT)
    def run_attempt(run_id: str, attempt: int) -> None:
        supervise(context, run_id, attempt)

    @app.task(name=broker.PLAY)
    def play(playback_id: str, attempt: int) -> None:
        playbacks.play(context, playback_id, attempt)

    @app.task(name=broker.PROBE)
    def probe(probe_id: str, attempt: int) -> None:
        probes.probe(context, probe_id, attempt)

    class Drain(bootsteps.StartStopStep):
        """Celery's signal is quicker, but is not sent on every way out."""

        def close(self, parent: Any) -> None:
            context.stopping.set()

    app.steps["worker"].add(Drain)
    signals.worker_shutting_down.connect(lambda **_: context.stopping.set(), weak=False)
    # With a receiver here, Celery leaves Django's logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    return app


def _give_up_in_time(context: WorkerContext) -> None:
    context.stopping.wait()
    context.give_up.wait(context.timeouts.stop_seconds)
    context.give_up.set()
