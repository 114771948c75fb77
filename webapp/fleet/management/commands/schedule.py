import logging
import signal
import sys
import threading
import time
from typing import Any

from django.core.management import BaseCommand
from redis import RedisError

from webapp import broker
from webapp.accounts import receipts
from webapp.code import storing
from webapp.fleet.scheduler import Scheduler
from webapp.outage import first_line, patiently
from webapp.publishing import releasing
from webapp.runs import retention, trash
from webapp.sweeps import engine

log = logging.getLogger(__name__)

PASS_SECONDS = 1
SWEEP_SECONDS = 0.25


class Command(BaseCommand):
    help = "Runs the scheduler. More than one may run at once."
    # They would load the URLs, and so torch.
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        # It keeps no state of its own, so it may end at any moment.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        # Apart, so that neither slow storage nor a search delays a placement.
        threading.Thread(target=_tidy_forever, daemon=True).start()
        threading.Thread(target=_advance_sweeps_forever, daemon=True).start()
        threading.Thread(target=_publish_forever, daemon=True).start()
        scheduler = Scheduler()
        while True:
            patiently(scheduler.run_pass)
            try:
                broker.wait_for_wake(PASS_SECONDS)
            except RedisError:
                time.sleep(PASS_SECONDS)


def _tidy_forever() -> None:
    while True:
        try:
            patiently(trash.purge_expired)
            patiently(storing.forget_unused)
            patiently(receipts.forget_old)
            patiently(retention.dispose)
        except OSError as error:
            log.warning("Cannot remove old snapshot files yet: %s", first_line(error))
            time.sleep(30)
        time.sleep(PASS_SECONDS)


def _advance_sweeps_forever() -> None:
    while True:
        patiently(engine.advance_all)
        time.sleep(SWEEP_SECONDS)


def _publish_forever() -> None:
    while True:
        try:
            patiently(releasing.follow_runs)
        except Exception:
            # Storage may be down, or a plugin may raise. Other names must not stay stale for good.
            log.exception("Cannot publish a run's best snapshot yet.")
            time.sleep(30)
        time.sleep(PASS_SECONDS)
