"""Graceful shutdown on a signal, and an immediate one at a second Ctrl-C."""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Self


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


class StopSignals:
    """Notes Ctrl-C, and the signals of a batch system, which may come any number of times."""

    _FROM_BATCH_SYSTEM = (signal.SIGUSR1, signal.SIGTERM)

    def __init__(self) -> None:
        # Not an Event: one handler can interrupt another, and would wait for its lock for ever.
        self.first: int | None = None

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, *self._FROM_BATCH_SYSTEM):
            signal.signal(number, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        # Python drops its handlers as it exits, and a late signal would then replace the exit code.
        for number in self._FROM_BATCH_SYSTEM:
            signal.signal(number, signal.SIG_IGN)

    def received(self) -> bool:
        return self.first is not None

    def _handle(self, number: int, _: object) -> None:
        if self.first is None:
            self.first = number
            hint = "Press Ctrl-C again to stop without one."
            if number != signal.SIGINT:
                hint = f"It was sent {signal.Signals(number).name}."
            # Not `print`, which raises if the signal came in the middle of another.
            with suppress(OSError):
                os.write(2, f"Saving a snapshot. {hint}\n".encode())
        elif number == signal.SIGINT:
            raise KeyboardInterrupt
