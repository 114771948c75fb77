"""Waiting on the server, through its restarts."""

import logging
import time
from collections.abc import Callable

from rldeck.errors import Unreachable
from rldeck.session import Result

log = logging.getLogger("rldeck")

POLL_SECONDS = 0.5


def retry_until_reachable(request: Callable[[], Result]) -> Result:
    warned = False
    while True:
        try:
            return request()
        except Unreachable as error:
            if not warned:
                log.warning("%s Still waiting.", error)
            warned = True
            time.sleep(POLL_SECONDS)
