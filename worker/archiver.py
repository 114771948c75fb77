"""Moves a trainer's snapshot files into storage, in order and from a thread."""

import errno
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from webapp.outage import first_line
from webapp.runs import retention, snapshots
from webapp.runs.fence import Lease
from webapp.storage import store
from worker.recorder import Recorder

log = logging.getLogger(__name__)

RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 60)


class Archiver:
    def __init__(self, lease: Lease, recorder: Recorder) -> None:
        self.error: str | None = None
        self._lease, self._recorder = lease, recorder
        self._thread = ThreadPoolExecutor(1)

    def add(self, path: Path, counts: dict[str, int], eval_return: float | None) -> None:
        self._thread.submit(self._archive, path, counts, eval_return)

    def close(self) -> None:
        self._thread.shutdown()

    def _archive(self, path: Path, counts: dict[str, int], eval_return: float | None) -> None:
        lease = self._lease
        key = f"{retention.attempt_folder(lease.run_id, lease.number)}/{path.name}"
        try:
            if not (self.error or self._recorder.error):
                snapshot = snapshots.describe(path, key, eval_return, run_id=lease.run_id, counts=counts)
                _put(key, path)
                self._recorder.snapshot(snapshot)
        except Exception as error:
            log.exception("Run %s: cannot store %s", lease.run_id, key)
            self.error = f"A snapshot could not be stored: {first_line(error)}. Earlier ones are whole."
        finally:
            path.unlink(missing_ok=True)


def _put(key: str, path: Path) -> None:
    for delay in RETRY_SECONDS:
        try:
            return store().put(key, path)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            time.sleep(delay)
    return store().put(key, path)
