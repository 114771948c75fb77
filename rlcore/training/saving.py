"""Writes a run's snapshots one after another, a large one in the background."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rlcore.snapshots.background import BackgroundWrite
from rlcore.snapshots.writer import Contents, write_contents

# Writing this much takes about a third of a second.
BACKGROUND_FROM_BYTES = 48 * 2**20
POLL_SECONDS = 0.1


class Saver:
    def __init__(self) -> None:
        self._pending: tuple[BackgroundWrite, Callable[[], None]] | None = None
        self._polled_at = 0.0

    def begin(self, path: Path, contents: Contents, on_saved: Callable[[], None]) -> None:
        """Call `wait` first. `on_saved` is called from here, from `poll` or from `wait`."""
        if sum(contents.sizes.values()) >= BACKGROUND_FROM_BYTES:
            with suppress(OSError):
                self._pending = BackgroundWrite(path, contents), on_saved
                return
        write_contents(path, contents)
        on_saved()

    def poll(self) -> None:
        if self._pending and time.monotonic() - self._polled_at > POLL_SECONDS:
            self._polled_at = time.monotonic()
            if self._pending[0].done:
                self.wait()

    def wait(self) -> None:
        if self._pending:
            (write, on_saved), self._pending = self._pending, None
            write.wait()
            on_saved()
