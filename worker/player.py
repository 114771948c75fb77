"""The life of one playback on a worker: claim it, have a process play it, and record what came out."""

import logging
import signal
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import connection

from rlcore.errors import RLCoreError
from webapp.metrics.points import json_numbers
from webapp.outage import DATABASE_DOWN, first_line, patiently
from webapp.runs.errors import Fenced
from webapp.runs.models import Playback
from webapp.runs.playbacks import Turn
from webapp.storage import store
from worker.host import Host
from worker.recorder import storable
from worker.trainer.channel import Message
from worker.trainer_handle import TrainerHandle, signal_name

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
BEAT_SECONDS = 1
OUTPUT_KEPT = 300


class _Interrupted(Exception):
    """Another try may go better."""


def play(host: Host, playback_id: str, number: int) -> None:
    turn = Turn(playback_id, number)
    try:
        playback = patiently(turn.claim, host.give_up)
        try:
            returns = _carry_out(host, turn, playback)
            record = partial(turn.succeed, json_numbers(returns), playback.filmed)
        except RLCoreError as error:
            record = partial(turn.fail, storable(f"On {host.name}: {error}"))
        except (_Interrupted, OSError) as error:
            record = partial(turn.retry, storable(first_line(error)), fault=not host.stopping.is_set())
        patiently(record, host.give_up)
    except (Fenced, *DATABASE_DOWN):
        log.info("Playback %s, attempt %d: no longer this worker's.", playback_id, number)
    finally:
        connection.close()


def _carry_out(host: Host, turn: Turn, playback: Playback) -> list[float]:
    if not playback.snapshot:
        raise RLCoreError("Its snapshot was deleted first.")
    with tempfile.TemporaryDirectory(dir=host.scratch) as folder, _Heartbeat(turn) as heartbeat:
        video = Path(folder, "video.webm") if playback.filmed else None
        try:
            with (
                store().local_copy(playback.snapshot.key, Path(folder)) as snapshot,
                host.fork_server.start_trainer() as process,
            ):
                wanted = {"episodes": playback.episodes, "seed": playback.seed, "video": video and str(video)}
                process.tell(play=wanted, snapshot=str(snapshot), gpu="")
                last = _follow(host, process, heartbeat, playback.filmed)
        except FileNotFoundError:
            raise RLCoreError(f"The snapshot file {playback.snapshot.key} is missing.") from None
        if "error" in last:
            raise RLCoreError(last["error"])
        if video:
            store().put(turn.key, video)
        return list(last["returns"])


def _follow(host: Host, process: TrainerHandle, heartbeat: "_Heartbeat", filmed: bool) -> Message:
    """Gives the process's last message."""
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
    # A graphics library that finds no screen tends to print why and abort.
    said = output.partition("Fatal Python error")[0].strip()[-OUTPUT_KEPT:]
    raise RLCoreError(
        f"The process {how}{', so it may be that this machine cannot render' * filmed}. {said}".strip()
    )


class _Heartbeat:
    """From a thread, as fetching a snapshot may take longer than a worker may be silent."""

    def __init__(self, turn: Turn) -> None:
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
