"""Uploads a trainer's snapshot files, in order and from a thread, and then has each one registered."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import NamedTuple

from rlcore.core import disk
from rlcore.core.files import file_sha256
from rlcore.snapshots import thinning
from rlcore.snapshots.reader import SnapshotFile
from webapp.core.errors import LeaseLost, Unavailable
from webapp.core.retry import first_line
from webapp.worker_interface.payloads import AttemptResult, Outcome, RunAssignment, SnapshotInfo, ThinnedFile
from worker.batch_writer import BatchWriter
from worker.job_client import JobClient
from worker.time_limit import SaveEstimate
from worker.trainer.messages import SnapshotSaved

log = logging.getLogger(__name__)


class SaveMoment(NamedTuple):
    """The moment that a snapshot holds."""

    step: int
    counts: dict[str, int]
    """The length of each series."""
    began: float


class SnapshotUploader:
    def __init__(
        self, job: JobClient, run: RunAssignment, writer: BatchWriter, estimate: SaveEstimate
    ) -> None:
        self.failure: AttemptResult | None = None
        self._job, self._run, self._writer = job, run, writer
        self.estimate = estimate
        self._cut_off: LeaseLost | Unavailable | None = None
        self._thread = ThreadPoolExecutor(1)

    def add(self, saved: SnapshotSaved, moment: SaveMoment) -> None:
        self._thread.submit(copy_context().run, self._store, saved, moment)

    def close(self) -> None:
        self._thread.shutdown()
        if self._cut_off:
            raise self._cut_off

    def _store(self, saved: SnapshotSaved, moment: SaveMoment) -> None:
        path = Path(saved.path)
        try:
            if not (self.failure or self._cut_off or self._writer.error):
                snapshot = self._describe(saved, moment.step, moment.counts)
                self._job.upload(path)
                snapshot.thin_file = None if self._run.is_script else self._upload_thinned(path)
                self._writer.add_snapshot(snapshot)
                self.estimate.record_save(snapshot.size, time.monotonic() - moment.began)
        except (LeaseLost, Unavailable) as error:
            # No failure of the run, which the server will retry from its last snapshot.
            self._cut_off = error
        except Exception as error:
            log.exception("Cannot store %s", path.name)
            self.failure = AttemptResult(
                outcome=Outcome.FAULT if disk.is_full(error) else Outcome.FAILED,
                message=f"A snapshot could not be stored: {first_line(error)}. Earlier ones are whole.",
            )
        finally:
            path.unlink(missing_ok=True)

    def _describe(self, saved: SnapshotSaved, step: int, counts: dict[str, int]) -> SnapshotInfo:
        if not self._run.is_script:
            return SnapshotInfo.of_file(Path(saved.path), saved.eval_return, saved.score, counts=counts)
        # A script's snapshot is a zip of its own files, with no manifest to read these from.
        return SnapshotInfo.of_file(
            Path(saved.path),
            saved.eval_return,
            counts=counts,
            step=step,
            weights_sha256=saved.files_sha256,
            format_version=1,
            plan=self._run.plan,
            runtime={},
        )

    def _upload_thinned(self, path: Path) -> ThinnedFile | None:
        """Made here and now, so that the server need never read a large snapshot to thin it."""
        if not thinning.will_be_thinned(manifest := SnapshotFile(path).manifest):
            return None
        thin = path.with_stem(f"{path.stem}-thinned")
        try:
            thinning.write_thinned(path, manifest, thin)
            self._job.upload(thin)
            return ThinnedFile(file_name=thin.name, size=thin.stat().st_size, sha256=file_sha256(thin))
        finally:
            thin.unlink(missing_ok=True)
