"""Lets long-lived threads outlast a database that restarts."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection

log = logging.getLogger(__name__)

DATABASE_DOWN = (OperationalError, InterfaceError, InternalError)
RETRY_SECONDS = 0.5

Result = TypeVar("Result")


def patiently(action: Callable[[], Result], give_up: threading.Event | None = None) -> Result:
    """Repeats `action` until the database answers. It may have taken effect before it failed."""
    give_up = give_up or threading.Event()
    warned = False
    while True:
        try:
            return action()
        except DATABASE_DOWN as error:
            connection.close()
            if not warned:
                log.warning("Waiting for the database: %s", first_line(error))
                warned = True
            if give_up.wait(RETRY_SECONDS):
                raise


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
