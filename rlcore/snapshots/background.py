"""Writes a large snapshot from a forked process, while training goes on.

The fork shares the trainer's memory as it was at that moment. Only the pages that change are copied.
"""

import gc
import os
import signal
import threading
import warnings
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from rlcore.core import heartbeat
from rlcore.core.errors import RLCoreError
from rlcore.core.files import unfinished_name
from rlcore.snapshots.writer import Contents, write_contents

POLL_SECONDS = 0.2


class BackgroundWrite:
    def __init__(self, path: Path, contents: Contents) -> None:
        """Raises `OSError` if the system has no room for another process."""
        self._path = path
        self._pipe, child_end = Pipe()
        # Python warns of locks that other threads hold. The child takes none of those.
        with child_end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not (pid := os.fork()):
                _write_and_exit(path, contents, child_end)
        self._pid = pid

    @property
    def done(self) -> bool:
        return self._pipe.poll()

    def wait(self) -> None:
        """Raises whatever the writing did."""
        size = 0
        while not self._pipe.poll(POLL_SECONDS):
            with suppress(FileNotFoundError):
                if size != (size := unfinished_name(self._path).stat().st_size):
                    heartbeat.beat()
        try:
            error = self._pipe.recv()
        except (EOFError, ConnectionError):
            unfinished_name(self._path).unlink(missing_ok=True)
            error = RLCoreError("The process that wrote a snapshot was killed. Earlier snapshots are whole.")
        self._pipe.close()
        os.waitpid(self._pid, 0)
        if error:
            raise error


def _write_and_exit(path: Path, contents: Contents, pipe: Connection) -> NoReturn:
    try:
        # It must hold none of the trainer's locks and sockets, and no finalizer may close its own files.
        gc.disable()
        signal.set_wakeup_fd(-1)
        os.closerange(3, pipe.fileno())
        os.closerange(pipe.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_exit_with_trainer, args=(pipe,), daemon=True).start()
        write_contents(path, contents)
        pipe.send(None)
    except Exception as error:
        pipe.send(error)
    finally:
        os._exit(0)


def _exit_with_trainer(pipe: Connection) -> NoReturn:
    """Another process may resume the run at once, and no snapshot may appear behind its back."""
    pipe.poll(None)
    os._exit(1)
