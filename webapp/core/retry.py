"""Lets long-lived threads outlast a service that restarts. It imports no Django, since workers use it."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from webapp.core.errors import Unavailable

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
Result = TypeVar("Result")


def retry(action: Callable[[], Result], give_up: threading.Event | None = None) -> Result:
    """Repeats `action` while it raises `Unavailable`, or until `give_up` is set."""
    give_up = give_up or threading.Event()
    warned = False
    while True:
        try:
            return action()
        except Unavailable as error:
            if not warned:
                log.warning("Waiting for %s: %s", error.service, error.cause)
                warned = True
            if give_up.wait(RETRY_SECONDS):
                raise


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
