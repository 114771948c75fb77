"""The life of one attempt on a worker: claim it, find where to start, train, and record how it ended."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from django.db import connection

from rlcore.core.errors import RLCoreError, SnapshotError
from rlcore.core.files import file_sha256
from webapp.core import logs
from webapp.core.errors import Fenced
from webapp.core.retry import DATABASE_DOWN, first_line, patiently
from webapp.core.storage import store
from webapp.core.storage.deletion import dispose_later
from webapp.runs import retention
from webapp.runs.leases import Lease
from webapp.runs.lifecycle import Outcome
from webapp.runs.models import Run, Snapshot
from worker import workspace
from worker.archiver import Archiver
from worker.host import Host
from worker.publisher import Publisher
from worker.recorder import Recorder, storable
from worker.watch import Ending, Outlets, Watch

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def supervise(host: Host, run_id: str, number: int) -> None:
    with logs.about(run_id, number):
        _supervise(host, run_id, number)


def _supervise(host: Host, run_id: str, number: int) -> None:
    lease = Lease(run_id, number)
    try:
        try:
            run = patiently(lease.claim, host.give_up)
        except Fenced:
            # A message that came twice, or too late.
            return
        log.info("Started.")
        ending = _Attempt(host, lease, run).carry_out()
        patiently(partial(lease.close, ending.outcome, storable(ending.message)), host.give_up)
        log.info("Ended: %s", f"{ending.outcome}. {ending.message}".strip())
    except Fenced:
        log.warning("No longer this worker's, so its work is dropped.")
        # The scheduler has cleared its folder, but files may have come after that.
        patiently(partial(dispose_later, f"{retention.attempt_folder(run_id, number)}/"), host.give_up)
    finally:
        connection.close()


class _Attempt:
    def __init__(self, host: Host, lease: Lease, run: Run) -> None:
        self._host, self._lease, self._run = host, lease, run

    def carry_out(self) -> Ending:
        """Returns once all that the attempt produced is durable."""
        with closing(Recorder(self._lease, self._host.give_up)) as recorder:
            try:
                with ExitStack() as cleanup:
                    return self._train(recorder, cleanup)
            except (Fenced, *DATABASE_DOWN):
                raise
            except RLCoreError as error:
                return Ending(Outcome.FAILED, str(error))
            except Exception as error:
                log.exception("Cannot run it.")
                return Ending(
                    Outcome.FAULT, f"Worker {self._host.name} could not run it: {first_line(error)}"
                )

    def _train(self, recorder: Recorder, cleanup: ExitStack) -> Ending:
        host, run = self._host, self._run
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=host.scratch)))
        order = workspace.prepare(host, run.spec, folder)
        snapshot, path, damaged = self._newest_whole_snapshot(folder, cleanup)
        files = workspace.fetch_inputs(host, run, folder, cleanup, fresh=snapshot is None)
        counts = self._patiently(partial(self._lease.begin, snapshot, damaged))
        run.step = snapshot.step if snapshot else 0
        # Training may take days, and the recorder has a connection of its own.
        connection.close()

        recorder.output(f"--- attempt {run.attempt} on {host.name} ---\n")
        publisher = cleanup.enter_context(closing(Publisher(run.id)))
        resumed = bool(snapshot or run.runtime)
        if run.script:
            # A socket's path may have about 100 bytes, so it cannot sit in the scratch folder.
            post = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rldeck-script-", dir="/tmp"))
            order |= {"script": run.spec, "post": post, "id": run.id, "step": run.step, "resumed": resumed}
        else:
            order |= {"plan": run.plan} | files
        with (
            closing(Archiver(run, recorder)) as archiver,
            host.fork_server.start_trainer() as trainer,
        ):
            trainer.tell(
                **order, snapshot=path and str(path), folder=str(folder), gpu=run.gpu, pause_at=run.pause_at
            )
            ending = Watch(host, run, counts, Outlets(recorder, publisher, archiver), resumed).follow(trainer)
        return Ending(Outcome.FAILED, archiver.error) if archiver.error else ending

    def _newest_whole_snapshot(
        self, folder: Path, cleanup: ExitStack
    ) -> tuple[Snapshot | None, Path | None, dict[Snapshot, str]]:
        """Also gives the newer ones that are damaged, each with its fault."""
        damaged = {}
        for snapshot in self._patiently(self._lease.starting_points):
            try:
                path = cleanup.enter_context(store().local_copy(snapshot.key, folder))
            except FileNotFoundError:
                damaged[snapshot] = f"The snapshot file {snapshot.key} is missing."
                continue
            if file_sha256(path) == snapshot.sha256:
                return snapshot, path, damaged
            damaged[snapshot] = f"The snapshot file {snapshot.key} is damaged: its SHA-256 has changed."
        if damaged:
            newest = next(iter(damaged.values()))
            raise SnapshotError(f"No snapshot is whole, so nothing was trained. {newest}")
        return None, None, damaged

    def _patiently(self, action: Callable[[], Result]) -> Result:
        return patiently(action, self._host.give_up)
