"""Moves a trainer's snapshot files into storage, in order and from a thread."""

import errno
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

from webapp.core.retry import first_line
from webapp.core.storage import store
from webapp.runs import retention, snapshots
from webapp.runs.models import Run
from worker.recorder import Recorder
from worker.trainer.channel import Message

log = logging.getLogger(__name__)

RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 60)


class Archiver:
    def __init__(self, run: Run, recorder: Recorder) -> None:
        self.error: str | None = None
        self._run, self._recorder = run, recorder
        self._thread = ThreadPoolExecutor(1)

    def add(self, saved: Message, step: int, counts: dict[str, int]) -> None:
        self._thread.submit(copy_context().run, self._archive, saved, step, counts)

    def close(self) -> None:
        self._thread.shutdown()

    def _archive(self, saved: Message, step: int, counts: dict[str, int]) -> None:
        run, path = self._run, Path(saved["path"])
        key = f"{retention.attempt_folder(run.id, run.attempt)}/{path.name}"
        try:
            if not (self.error or self._recorder.error):
                content = snapshots.of_script(run, step, saved["files_sha256"]) if run.script else None
                snapshot = snapshots.describe(
                    path, key, saved["eval_return"], content, run_id=run.id, counts=counts
                )
                _put(key, path)
                self._recorder.snapshot(snapshot)
        except Exception as error:
            log.exception("Cannot store %s", key)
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
