"""The `Server` that a worker reaches over HTTP."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rlcore.core.files import file_sha256
from webapp.core.errors import LeaseLost, Unavailable
from webapp.core.retry import retry
from webapp.worker_interface.http import PIECE_BYTES
from webapp.worker_interface.payloads import (
    AttemptResult,
    HeartbeatReply,
    LeaseKey,
    LivePoints,
    PlaybackAssignment,
    ProbeAssignment,
    Registration,
    RunAssignment,
    ShortJobResult,
    StoredSnapshot,
    UnclaimedJob,
    Upload,
    WriteBatch,
)
from webapp.workers.inventory import Usage
from worker.http_connection import TIMEOUT_SECONDS, HttpConnection, WorkerRefused

# The server hashes a whole file, and may copy it into a bucket, before it answers.
SLOWEST_STORAGE_BYTES_PER_SECOND = 2**20
Reply = TypeVar("Reply")


class HttpServer:
    """Implements `worker_interface.server.Server`, where each method is described."""

    def __init__(
        self,
        connection: HttpConnection,
        lost_seconds: float,
        on_job: Callable[[UnclaimedJob], None],
        give_up: threading.Event,
    ) -> None:
        """`on_job` hears of a job at each heartbeat until it is claimed. A refusal sets `give_up`."""
        self.refusal: WorkerRefused | None = None
        self._connection, self._on_job, self._give_up = connection, on_job, give_up
        # So that a connection that has gone silent is replaced before the worker counts as lost.
        self._heartbeat_timeout = lost_seconds / 2
        self._requested_actions: dict[str, str] = {}

    @contextmanager
    def _giving_up_on_refusal(self) -> Iterator[None]:
        try:
            yield
        except WorkerRefused as refusal:
            self.refusal = refusal
            self._give_up.set()
            raise Unavailable(self._connection.url, "It refuses this worker.") from None

    def _call(
        self, name: str, reply_type: type[Reply], timeout: float = TIMEOUT_SECONDS, **arguments: Any
    ) -> Reply:
        with self._giving_up_on_refusal():
            return self._connection.call(name, arguments, reply_type, timeout)

    def _send(
        self, name: str, piece: bytes | None = None, timeout: float = TIMEOUT_SECONDS, **arguments: Any
    ) -> bytes:
        with self._giving_up_on_refusal():
            return self._connection.send(name, arguments, piece, timeout)

    def register(self, worker: Registration, usage: Usage) -> None:
        self._send("register", worker=worker, usage=usage)

    def report_usage(self, worker_id: str, usage: Usage) -> bool:
        reply = self._call(
            "report_usage", HeartbeatReply, self._heartbeat_timeout, worker_id=worker_id, usage=usage
        )
        for job in reply.jobs:
            self._on_job(job)
        return reply.known

    def deregister(self, worker_id: str) -> None:
        self._send("deregister", timeout=self._heartbeat_timeout, worker_id=worker_id)

    def claim_run(self, lease: LeaseKey) -> RunAssignment:
        return self._call("claim_run", RunAssignment, self._heartbeat_timeout, lease=lease)

    def claim_playback(self, lease: LeaseKey) -> PlaybackAssignment:
        return self._call("claim_playback", PlaybackAssignment, self._heartbeat_timeout, lease=lease)

    def claim_probe(self, lease: LeaseKey) -> ProbeAssignment:
        return self._call("claim_probe", ProbeAssignment, self._heartbeat_timeout, lease=lease)

    def renew(self, lease: LeaseKey) -> None:
        self._send("renew", timeout=self._heartbeat_timeout, lease=lease)

    def begin_attempt(
        self, lease: LeaseKey, snapshot: StoredSnapshot | None, damaged: dict[str, str]
    ) -> dict[str, int]:
        return self._call("begin_attempt", dict[str, int], lease=lease, snapshot=snapshot, damaged=damaged)

    def requested_action(self, lease: LeaseKey) -> str:
        """As of the reply to the last write."""
        return self._requested_actions.get(lease.holder, "")

    def write(self, lease: LeaseKey, sequence: int, batch: WriteBatch) -> None:
        self._requested_actions[lease.holder] = self._call(
            "write", str, self._heartbeat_timeout, lease=lease, sequence=sequence, batch=batch
        )

    def publish(self, lease: LeaseKey, points: list[LivePoints]) -> None:
        """The server publishes the points of each write, so they cross the network once."""

    def finish_attempt(self, lease: LeaseKey, sequence: int, result: AttemptResult) -> None:
        self._requested_actions.pop(lease.holder, None)
        self._send(
            "finish_attempt", timeout=self._heartbeat_timeout, lease=lease, sequence=sequence, result=result
        )

    def finish_short_job(self, lease: LeaseKey, result: ShortJobResult) -> None:
        with suppress(LeaseLost):
            self._send("finish_short_job", lease=lease, result=result)

    @contextmanager
    def download(self, lease: LeaseKey, key: str, folder: Path) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".zip") as file:
            while True:
                fetch = partial(self._send, "download_piece", lease=lease, key=key, offset=file.tell())
                if file.write(retry(fetch, self._give_up)) < PIECE_BYTES:
                    break
            file.flush()
            yield Path(file.name)

    def upload(self, lease: LeaseKey, file_name: str, source: Path) -> None:
        """A repeated call goes on from what the server has."""
        stat = source.stat()
        upload = Upload(file_name=file_name, size=stat.st_size, version=stat.st_mtime_ns)
        send = partial(self._send, "upload_piece", lease=lease, upload=upload)
        offset = 0 if 0 < upload.size <= PIECE_BYTES else int(send(b"", offset=0))
        with source.open("rb") as file:
            while offset < upload.size:
                file.seek(offset)
                offset = int(send(file.read(PIECE_BYTES), offset=offset))
        timeout = TIMEOUT_SECONDS + upload.size / SLOWEST_STORAGE_BYTES_PER_SECOND
        if not self._call(
            "finish_upload", bool, timeout, lease=lease, upload=upload, sha256=file_sha256(source)
        ):
            raise OSError(f"The server's copy of {file_name} has another SHA-256.")

    def discard_uploads(self, lease: LeaseKey) -> None:
        """The server keeps no file that comes after the attempt's end."""
        self._requested_actions.pop(lease.holder, None)

    def disconnect(self) -> None:
        """All threads share one pool of connections."""
