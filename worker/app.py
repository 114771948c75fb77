"""The Celery app, and the process that runs it."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from celery import Celery, bootsteps, signals
from django.conf import settings
from django.db import connection
from filelock import FileLock, Timeout

from webapp.core import broker, release
from webapp.core.retry import patiently
from webapp.core.storage import store
from worker import player, prober
from worker.forkserver import ForkServer
from worker.host import Host
from worker.presence import Presence
from worker.supervisor import supervise

log = logging.getLogger(__name__)

# For playbacks, probes, messages that come twice, and attempts still ending when their slot is given anew.
SPARE_THREADS = 10


def run_worker(name: str, slots: int | None) -> None:
    """Returns after SIGTERM or Ctrl-C, once its runs are saved and back in the queue."""
    # A wrong RLDECK_STORAGE_URL should stop the worker now, not its first run.
    store()
    patiently(release.check_database)
    connection.close()
    with _scratch_folder() as scratch, closing(ForkServer()) as fork_server:
        host = Host(name, scratch, fork_server)
        with closing(Presence(host, slots)) as presence:
            worker = presence.worker
            presence.start()
            threading.Thread(target=_give_up_in_time, args=(host,), daemon=True).start()
            log.info("Worker %s is ready, with rldeck %s and %d slots.", name, worker.release, worker.slots)
            _celery_app(host).Worker(
                hostname=f"{worker.id}@rldeck",
                queues=[worker.queue],
                pool="threads",
                concurrency=2 * worker.slots + SPARE_THREADS,
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()


def _celery_app(host: Host) -> Celery:
    app = broker.celery_app()

    @app.task(name=broker.RUN_ATTEMPT)
    def run_attempt(run_id: str, number: int) -> None:
        supervise(host, run_id, number)

    @app.task(name=broker.PLAY)
    def play(playback_id: str, number: int) -> None:
        player.play(host, playback_id, number)

    @app.task(name=broker.PROBE)
    def probe(probe_id: str, number: int) -> None:
        prober.probe(host, probe_id, number)

    class Drain(bootsteps.StartStopStep):
        """Celery's signal is quicker, but is not sent on every way out."""

        def close(self, parent: Any) -> None:
            host.stopping.set()

    app.steps["worker"].add(Drain)
    signals.worker_shutting_down.connect(lambda **_: host.stopping.set(), weak=False)
    # With a receiver here, Celery leaves Django's logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    return app


def _give_up_in_time(host: Host) -> None:
    host.stopping.wait()
    host.give_up.wait(settings.STOP_SECONDS)
    host.give_up.set()


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A folder of this worker's own. Those of workers that were killed are cleared away."""
    root: Path = settings.DATA.scratch
    root.mkdir(exist_ok=True)
    with FileLock(root / "clearing.lock"):
        for folder in root.glob("worker-*"):
            with suppress(Timeout, OSError), FileLock(folder / "lock", blocking=False):
                shutil.rmtree(folder)
        own = Path(tempfile.mkdtemp(prefix="worker-", dir=root))
        lock = FileLock(own / "lock")
        lock.acquire()
    try:
        yield own
    finally:
        shutil.rmtree(own, ignore_errors=True)
        lock.release()
