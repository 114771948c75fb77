"""The one interface through which a worker reaches the server."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from webapp.worker_interface.payloads import (
    AttemptResult,
    LeaseKey,
    LivePoints,
    PlaybackAssignment,
    ProbeAssignment,
    Registration,
    RunAssignment,
    ShortJobResult,
    StoredSnapshot,
    WriteBatch,
)
from webapp.workers.inventory import Usage

# What a playback uploads its files as.
VIDEO_FILE, DATASET_FILE = "video.webm", "dataset.zip"


class Server(Protocol):
    """Arguments and replies are plain data, apart from the local paths of files that are transferred.

    The server keeps nothing in memory between calls, and any thread may make them. A call that raises
    `Unavailable` may have taken effect, and is safe to repeat. A call that claims, renews, polls or writes
    to a job raises `LeaseLost` once that attempt is over.
    """

    def register(self, worker: Registration, usage: Usage) -> None:
        """Offers the worker to the scheduler."""

    def report_usage(self, worker_id: str, usage: Usage) -> bool:
        """The worker's own heartbeat. False if the server does not know the worker, which must register."""

    def deregister(self, worker_id: str) -> None:
        """Says that the worker takes no more jobs."""

    def claim_run(self, lease: LeaseKey) -> RunAssignment:
        """Takes the lease. Like the two other claims, it raises `LeaseLost` if another holder was first."""

    def claim_playback(self, lease: LeaseKey) -> PlaybackAssignment: ...

    def claim_probe(self, lease: LeaseKey) -> ProbeAssignment: ...

    def renew(self, lease: LeaseKey) -> None:
        """A job's heartbeat. `begin_attempt` and `write` count as one too."""

    def begin_attempt(
        self, lease: LeaseKey, snapshot: StoredSnapshot | None, damaged: dict[str, str]
    ) -> dict[str, int]:
        """Cuts the run's series back to `snapshot`, and gives their lengths.

        `damaged` says, by id, what is wrong with each newer snapshot. The server discards those.
        """

    def requested_action(self, lease: LeaseKey) -> str:
        """Whether the run is to `pause`, `cancel` or `requeue`. Empty while it is to go on."""

    def write(self, lease: LeaseKey, sequence: int, batch: WriteBatch) -> None:
        """Stores a batch. An attempt numbers its writes from 0, and a repeated number has no effect."""

    def publish(self, lease: LeaseKey, points: list[LivePoints]) -> None:
        """Shows points to live readers. It may drop them, since `write` stores the same points."""

    def finish_attempt(self, lease: LeaseKey, sequence: int, result: AttemptResult) -> None:
        """A run's last numbered write, which changes its state."""

    def finish_short_job(self, lease: LeaseKey, result: ShortJobResult) -> None:
        """Ends a playback or a probe. A result that comes too late is ignored."""

    def download(self, lease: LeaseKey, key: str, folder: Path) -> AbstractContextManager[Path]:
        """A path to read a file of the job's assignment from. If it must be fetched, it goes into `folder`.

        A missing file raises `FileNotFoundError`, and any other storage fault another `OSError`.
        """

    def upload(self, lease: LeaseKey, file_name: str, source: Path) -> None:
        """Stores a file of this attempt, whole or not at all. A storage fault raises `OSError`."""

    def discard_uploads(self, lease: LeaseKey) -> None:
        """Deletes the snapshot files that a run's lost attempt uploaded and no write registered."""

    def disconnect(self) -> None:
        """Closes the calling thread's connection. Its next call opens another."""
