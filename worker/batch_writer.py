"""Sends what an attempt produces to the server in batches, from a thread, so that training never waits."""

import threading
import time
from collections.abc import Iterator
from contextvars import copy_context

from webapp.worker_interface.payloads import (
    FileChange,
    PointColumns,
    RunProgress,
    RunStartup,
    ScriptLabels,
    SnapshotInfo,
    WriteBatch,
)
from worker.job_client import JobClient
from worker.script_secrets import Redactor

POLL_SECONDS = 0.25
# A busy server answers slowly, and so gets fewer and larger writes.
BACKOFF_FACTOR, MAX_PAUSE_SECONDS, SLOWEST_WRITE_SECONDS = 20, 5, 10
MAX_LOG_CHARACTERS = 5_000_000
LOG_TAIL_CHARACTERS = 50_000
# So that what an outage has piled up goes in writes that are quick enough to be heartbeats.
POINTS_PER_WRITE, LOG_CHARACTERS_PER_WRITE = 20_000, 200_000


class BatchWriter:
    """Writes the batches, which are the attempt's heartbeat. Through an outage it buffers them in order."""

    def __init__(self, job: JobClient, lost_seconds: float) -> None:
        self.requested_action = ""
        """What the server last asked the run to do. It is polled between writes."""
        self.error: Exception | None = None
        """Why it can write nothing more: `LeaseLost`, unless something is broken."""
        self.redactor = Redactor({})
        self._job = job
        self._shortest_pause = min(1, lost_seconds / 5)
        self._longest_pause = min(MAX_PAUSE_SECONDS, lost_seconds - SLOWEST_WRITE_SECONDS)
        self._lock = threading.Lock()
        self._batch = WriteBatch()
        self._log_room, self._log_tail = MAX_LOG_CHARACTERS, ""
        self._flush, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=copy_context().run, args=[self._write_loop], daemon=True)
        self._thread.start()

    def add_points(self, name: str, points: PointColumns) -> None:
        with self._lock:
            if name not in self._batch.points:
                self._batch.points[name] = PointColumns()
            self._batch.points[name].extend(points)

    def set_startup(self, startup: RunStartup) -> None:
        with self._lock:
            self._batch.startup = startup

    def set_progress(self, progress: RunProgress) -> None:
        with self._lock:
            self._batch.progress = progress

    def set_labels(self, labels: ScriptLabels) -> None:
        with self._lock:
            self._batch.labels = labels

    def add_file(self, change: FileChange) -> None:
        with self._lock:
            self._batch.files.append(change)

    def add_note(self, message: str) -> None:
        with self._lock:
            self._batch.notes.append(storable(self.redactor.whole(message)))

    def add_output(self, text: str) -> None:
        """Adds to the run's log. Past the limit only the end is kept, since that is where a traceback is."""
        with self._lock:
            self._add_to_log(self.redactor.piece(text))

    def _add_to_log(self, text: str) -> None:
        self._batch.log += storable(text[: self._log_room])
        self._log_tail = (self._log_tail + text[self._log_room :])[-LOG_TAIL_CHARACTERS:]
        self._log_room = max(self._log_room - len(text), 0)

    def add_snapshot(self, snapshot: SnapshotInfo) -> None:
        """Registers a snapshot together with, or after, every point that was added before it."""
        with self._lock:
            self._batch.snapshots.append(snapshot)
        self._flush.set()

    def close(self) -> None:
        """Returns once everything is stored, or raises what prevented that."""
        with self._lock:
            self._add_to_log(self.redactor.held)
            if self._log_tail:
                self._batch.log += f"\n[The log passed {MAX_LOG_CHARACTERS:,} characters. Its end follows.]\n"
                self._batch.log += storable(self._log_tail)
        self._closing = True
        self._flush.set()
        self._thread.join()
        if self.error:
            raise self.error

    def _write_loop(self) -> None:
        job, write_seconds = self._job, 0.0
        try:
            while True:
                pause = max(min(BACKOFF_FACTOR * write_seconds, self._longest_pause), self._shortest_pause)
                for _ in range(max(int(pause / POLL_SECONDS), 1)):
                    self.requested_action = job.call(job.server.requested_action)
                    if self._flush.wait(POLL_SECONDS):
                        break
                self._flush.clear()
                is_last = self._closing
                with self._lock:
                    batch, self._batch = self._batch, WriteBatch()
                began = time.monotonic()
                for part in split(batch):
                    job.write(part)
                write_seconds = time.monotonic() - began
                if is_last:
                    return
        except Exception as error:
            self.error = error
        finally:
            job.server.disconnect()


def split(batch: WriteBatch) -> Iterator[WriteBatch]:
    """Cuts a large batch into several. Its snapshots go in the last, after the points that they cover."""
    log = batch.log
    while len(log) > LOG_CHARACTERS_PER_WRITE:
        yield WriteBatch(log=log[:LOG_CHARACTERS_PER_WRITE])
        log = log[LOG_CHARACTERS_PER_WRITE:]
    points: dict[str, PointColumns] = {}
    room = POINTS_PER_WRITE
    for name, columns in batch.points.items():
        for start in range(0, len(columns.steps), POINTS_PER_WRITE):
            part = columns.between(start, start + POINTS_PER_WRITE)
            if len(part.steps) > room:
                yield WriteBatch(points=points)
                points, room = {}, POINTS_PER_WRITE
            points[name], room = part, room - len(part.steps)
    yield batch.model_copy(update={"points": points, "log": log})


def storable(text: str) -> str:
    """Removes the NULs and lone surrogates that databases refuse."""
    return text.replace("\0", "").encode(errors="replace").decode()
