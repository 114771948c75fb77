import logging
import signal
import sys
import threading
import time
from typing import Any

from django.core.management import BaseCommand
from redis import RedisError

from webapp import broker
from webapp.fleet.scheduler import Scheduler
from webapp.outage import first_line, patiently
from webapp.runs import retention, trash

log = logging.getLogger(__name__)

PASS_SECONDS = 1


class Command(BaseCommand):
    help = "Runs the scheduler. More than one may run at once."
    # They would load the URLs, and so torch.
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        # It keeps no state of its own, so it may end at any moment.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        # Apart, so that slow storage never delays a placement.
        threading.Thread(target=_sweep_forever, daemon=True).start()
        scheduler = Scheduler()
        while True:
            patiently(scheduler.run_pass)
            try:
                broker.wait_for_wake(PASS_SECONDS)
            except RedisError:
                time.sleep(PASS_SECONDS)


def _sweep_forever() -> None:
    while True:
        try:
            patiently(trash.purge_expired)
            patiently(retention.sweep)
        except OSError as error:
            log.warning("Cannot remove old snapshot files yet: %s", first_line(error))
            time.sleep(30)
        time.sleep(PASS_SECONDS)
