"""The life of one short job on a worker: claim it, have a process do it, and record what came out."""

import logging
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.db import connection

from rlcore.core.errors import RLCoreError
from webapp.core.errors import Fenced
from webapp.core.retry import DATABASE_DOWN, first_line, patiently
from webapp.jobs.leases import Turn
from worker.host import Host
from worker.recorder import storable
from worker.trainer.channel import Message, signal_name
from worker.trainer_handle import TrainerHandle

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
BEAT_SECONDS = 1
OUTPUT_KEPT = 300

Ask = Callable[[Message], Message]
"""Has a process follow an order, and gives its last message."""


class Crashed(RLCoreError):
    """The process ended without a last message."""


class _Interrupted(Exception):
    """Another try may go better."""


def carry_out(host: Host, turn: Turn[Any], work: Callable[[Any, Path, Ask], dict[str, Any]]) -> None:
    """`work` takes the job's row and a scratch folder, and gives the row's new values."""
    try:
        row = patiently(turn.claim, host.give_up)
        try:
            with tempfile.TemporaryDirectory(dir=host.scratch) as folder, _Heartbeat(turn) as heartbeat:
                record = partial(turn.succeed, **work(row, Path(folder), partial(_ask, host, heartbeat)))
        except RLCoreError as error:
            record = partial(turn.fail, storable(f"On {host.name}: {error}"))
        except (_Interrupted, OSError) as error:
            record = partial(turn.retry, storable(first_line(error)), fault=not host.stopping.is_set())
        patiently(record, host.give_up)
    except (Fenced, *DATABASE_DOWN):
        log.info("%s: no longer this worker's.", turn)
    finally:
        connection.close()


def _ask(host: Host, heartbeat: "_Heartbeat", order: Message) -> Message:
    with host.fork_server.start_trainer() as process:
        process.tell(**order, gpu="")
        last = _follow(host, process, heartbeat)
    if "error" in last:
        raise RLCoreError(last["error"])
    return last


def _follow(host: Host, process: TrainerHandle, heartbeat: "_Heartbeat") -> Message:
    heard, output = time.monotonic(), ""
    while not process.ended:
        for item in process.receive(TICK_SECONDS):
            if isinstance(item, str):
                output = (output + item)[-100 * OUTPUT_KEPT :]
            elif "ended" in item:
                return item
            else:
                heard = time.monotonic()
        if heartbeat.fenced:
            raise Fenced
        if host.stopping.is_set():
            raise _Interrupted(f"Worker {host.name} shut down.")
        if time.monotonic() - heard > settings.HANG_SECONDS:
            raise RLCoreError(f"It hung: it made no progress for {settings.HANG_SECONDS:g} s.")
    code = process.exit_code
    if code is None or code == -signal.SIGKILL:
        raise _Interrupted("Its process was killed.")
    how = f"crashed with {signal_name(-code)}" if code < 0 else f"exited with code {code}"
    # A native library tends to print why, and abort.
    said = output.partition("Fatal Python error")[0].strip()[-OUTPUT_KEPT:]
    raise Crashed(f"The process {how}. {said}".strip())


class _Heartbeat:
    """From a thread, as fetching a snapshot may take longer than a worker may be silent."""

    def __init__(self, turn: Turn[Any]) -> None:
        self.fenced = False
        self._turn, self._done = turn, threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_beating, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()

    def _keep_beating(self) -> None:
        try:
            while not self._done.wait(BEAT_SECONDS):
                patiently(self._turn.beat, self._done)
        except (Fenced, *DATABASE_DOWN):
            self.fenced = True
        finally:
            connection.close()
