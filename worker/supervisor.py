"""One attempt of a run on a worker: claim it, choose a snapshot to resume from, train, and report."""

import logging
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from rlcore.core.errors import RLCoreError, SnapshotError
from rlcore.core.files import file_sha256
from rlcore.spec import own_code
from webapp.core import logs
from webapp.core.errors import LeaseLost, Unavailable
from webapp.core.retry import first_line
from webapp.worker_interface.payloads import AttemptResult, Outcome, RunAssignment, StoredSnapshot
from worker import downloads, script_secrets
from worker.batch_writer import BatchWriter, storable
from worker.context import WorkerContext
from worker.file_uploader import FileUploader
from worker.job_client import JobClient
from worker.live_publisher import LivePublisher
from worker.snapshot_uploader import SnapshotUploader
from worker.time_limit import SaveEstimate
from worker.trainer.messages import ScriptCommand, TrainCommand
from worker.trainer_monitor import ResumePoint, Sinks, TrainerMonitor

log = logging.getLogger(__name__)


def supervise(context: WorkerContext, run_id: str, attempt: int) -> None:
    job = JobClient(context.server, "run", run_id, attempt, context.give_up)
    with logs.about(run_id, attempt):
        try:
            _claim_and_train(context, job)
        except LeaseLost:
            log.warning("No longer this worker's, so its work is dropped.")
            # The scheduler has cleared the attempt's folder, but files may have come after that.
            job.call(job.server.discard_uploads)
        finally:
            job.server.disconnect()


def _claim_and_train(context: WorkerContext, job: JobClient) -> None:
    try:
        run = job.call(job.server.claim_run)
    except LeaseLost:
        # The task was delivered twice, or too late.
        return
    log.info("Started.")
    result = _Supervisor(context, job, run).supervise()
    job.finish_attempt(AttemptResult(outcome=result.outcome, message=storable(result.message)))
    log.info("Ended: %s", f"{result.outcome}. {result.message}".strip())


class _Supervisor:
    def __init__(self, context: WorkerContext, job: JobClient, run: RunAssignment) -> None:
        self._context, self._job, self._run = context, job, run

    def supervise(self) -> AttemptResult:
        """Returns once the server has all that the attempt produced."""
        with closing(BatchWriter(self._job, self._context.timeouts.lost_seconds)) as writer:
            try:
                with ExitStack() as cleanup:
                    result = self._train(writer, cleanup)
                return result.model_copy(update={"message": writer.redactor.whole(result.message)})
            except (LeaseLost, Unavailable):
                raise
            except RLCoreError as error:
                return AttemptResult(outcome=Outcome.FAILED, message=str(error))
            except Exception as error:
                log.exception("Cannot run it.")
                message = f"Worker {self._context.name} could not run it: {first_line(error)}"
                return AttemptResult(outcome=Outcome.FAULT, message=message)

    def _train(self, writer: BatchWriter, cleanup: ExitStack) -> AttemptResult:
        context, job, run = self._context, self._job, self._run
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=context.scratch)))
        code = downloads.code(job, run.spec.get("code"), run.code, folder)
        snapshot, snapshot_path, damaged = self._newest_intact_snapshot(folder, cleanup)
        step, resumed = snapshot.step if snapshot else 0, bool(snapshot or run.started_before)
        shared = {
            "run_id": job.lease.job_id,
            "code": code,
            "trusted": bool(own_code.field_with_code(run.spec)),
            "gpu": run.gpu,
            "folder": str(folder),
            "snapshot": snapshot_path,
            "pause_at": run.pause_at,
        }
        command = (
            self._script_command(shared, step, resumed, cleanup)
            if run.is_script
            else self._train_command(shared, folder, cleanup)
        )
        counts = job.call(job.server.begin_attempt, snapshot, damaged)
        # Training may take days, and the writer's thread has a connection of its own.
        job.server.disconnect()

        writer.add_output(f"--- attempt {job.lease.attempt} on {context.name} ---\n")
        publisher = cleanup.enter_context(closing(LivePublisher(job)))
        snapshot_bytes = Path(snapshot_path).stat().st_size if snapshot_path else 0
        estimate = SaveEstimate(snapshot_bytes, context.time_limit.seconds_left)
        if isinstance(command, ScriptCommand):
            writer.redactor = script_secrets.Redactor(command.secrets)
            # It is closed once the trainer has ended, however that was.
            cleanup.enter_context(closing(FileUploader(job, run, command, writer)))
        with (
            closing(SnapshotUploader(job, run, writer, estimate)) as uploader,
            context.fork_client.start_trainer() as trainer,
        ):
            trainer.send(command)
            start, sinks = ResumePoint(step, counts, resumed), Sinks(writer, publisher, uploader)
            result = TrainerMonitor(context, job.lease.job_id, run, start, sinks).follow(trainer)
        return uploader.failure or result

    def _train_command(self, shared: dict[str, Any], folder: Path, cleanup: ExitStack) -> TrainCommand:
        job, run = self._job, self._run
        dataset = [downloads.verified(job, part, "its dataset", folder, cleanup) for part in run.dataset]
        start_from = None
        if run.start_from and not shared["snapshot"]:
            start_from = downloads.verified(job, run.start_from, "its start_from", folder, cleanup)
        return TrainCommand(**shared, plan=run.plan, dataset=dataset, start_from=start_from)

    def _script_command(
        self, shared: dict[str, Any], step: int, resumed: bool, cleanup: ExitStack
    ) -> ScriptCommand:
        # A socket's path may have about 100 bytes, so it cannot sit in the scratch folder.
        socket_folder = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="rldeck-script-", dir="/tmp")
        )
        return ScriptCommand(
            **shared,
            spec=self._run.spec,
            socket_folder=socket_folder,
            step=step,
            resumed=resumed,
            secrets=script_secrets.read(self._run.spec.get("secrets", ()), self._context.name),
        )

    def _newest_intact_snapshot(
        self, folder: Path, cleanup: ExitStack
    ) -> tuple[StoredSnapshot | None, str | None, dict[str, str]]:
        """Gives the snapshot, its local path, and by id what is wrong with each newer one."""
        job, damaged = self._job, {}
        for snapshot in self._run.snapshots:
            try:
                path = cleanup.enter_context(job.server.download(job.lease, snapshot.key, folder))
            except FileNotFoundError:
                damaged[snapshot.id] = f"The snapshot file {snapshot.key} is missing."
                continue
            if file_sha256(path) == snapshot.sha256:
                return snapshot, str(path), damaged
            damaged[snapshot.id] = f"The snapshot file {snapshot.key} is damaged: its SHA-256 has changed."
        if damaged:
            newest = next(iter(damaged.values()))
            raise SnapshotError(f"No snapshot is whole, so nothing was trained. {newest}")
        return None, None, damaged
