import logging
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from django.core.management import BaseCommand, call_command
from redis import RedisError

from webapp.accounts import idempotency, throttle
from webapp.cleanup.files import delete_pending
from webapp.cleanup.unused_code import delete_unused
from webapp.core import broker, disk_reserve, schema
from webapp.core.database import retry_database
from webapp.notifications import outbox
from webapp.notifications.delivery import NotificationSender
from webapp.publishing import versions
from webapp.runs import bulk, trash
from webapp.scheduler.scheduler import Scheduler
from webapp.sweeps import engine

log = logging.getLogger(__name__)

PASS_SECONDS = 1
SWEEP_SECONDS = 0.25
CLEANUP_SECONDS = 3600
FAULT_SECONDS = 30


class Command(BaseCommand):
    help = "Runs the scheduler. More than one may run at once."
    # They would load the URLs, and so torch.
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        # It keeps no state of its own, so it may end at any moment.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        retry_database(schema.check_database)
        # Apart, so that neither slow storage, a search nor a message delays a placement.
        _repeat(PASS_SECONDS, trash.purge_expired, delete_pending)
        _repeat(
            CLEANUP_SECONDS,
            idempotency.delete_expired,
            throttle.delete_expired,
            delete_unused,
            _clear_sessions,
        )
        _repeat(PASS_SECONDS, disk_reserve.maintain)
        _repeat(PASS_SECONDS, bulk.advance_all)
        _repeat(SWEEP_SECONDS, _advance_sweeps)
        _repeat(PASS_SECONDS, versions.follow_runs)
        _repeat(PASS_SECONDS, outbox.write_due, NotificationSender().send_due)
        scheduler = Scheduler()
        while True:
            retry_database(scheduler.run_pass)
            try:
                broker.wait_for_wake(PASS_SECONDS)
            except RedisError:
                time.sleep(PASS_SECONDS)


def _repeat(seconds: float, *tasks: Callable[[], None]) -> None:
    def forever() -> None:
        while True:
            for task in tasks:
                try:
                    retry_database(task)
                except Exception:
                    # Storage may be down, or a plugin may raise. The task must not stop for good.
                    log.exception("%s.%s failed, and will be tried again.", task.__module__, task.__name__)
                    time.sleep(FAULT_SECONDS)
            time.sleep(seconds)

    threading.Thread(target=forever, daemon=True).start()


def _advance_sweeps() -> None:
    if not engine.advance_all():
        time.sleep(PASS_SECONDS - SWEEP_SECONDS)


def _clear_sessions() -> None:
    call_command("clearsessions")
