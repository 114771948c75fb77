"""Graceful shutdown at the first Ctrl-C or SIGTERM, and an immediate one at the second."""

import signal
import sys
import threading


def stop_on_signals(message: str) -> threading.Event:
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        print(message, file=sys.stderr)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop
